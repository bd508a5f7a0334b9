/* Target machines. Making one, with its subtarget, costs as much as compiling a small kernel, so they are kept. */
#include "codegen/backends.h"
#include "codegen/llvm/extras.h"
#include "target/cpu_level.h"

#include <llvm-c/Target.h>
#include <pthread.h>
#include <stdlib.h>

typedef struct Machine {
    struct Machine *next;
    LLVMTargetMachineRef handle;
    char key[];
} Machine;

static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static Machine *idle_machines;

static void lock_idle(void)
{
    pthread_mutex_lock(&idle_lock);
}

static void unlock_idle(void)
{
    pthread_mutex_unlock(&idle_lock);
}

#define REGISTER_TARGET(name)                                                                                          \
    LLVMInitialize##name##TargetInfo(), LLVMInitialize##name##Target(), LLVMInitialize##name##TargetMC(),              \
        LLVMInitialize##name##AsmPrinter()

#define REGISTER_ASSEMBLY(name) LLVMInitialize##name##AsmParser(), LLVMInitialize##name##Disassembler()

void codegen_register_targets(void)
{
    REGISTER_TARGET(AMDGPU);
    REGISTER_TARGET(NVPTX);
    REGISTER_TARGET(X86);
    REGISTER_TARGET(AArch64);
    REGISTER_ASSEMBLY(AMDGPU);
    REGISTER_ASSEMBLY(X86);
    REGISTER_ASSEMBLY(AArch64);
    amdgpu_turn_off_faulty_steps();
    pthread_atfork(lock_idle, unlock_idle, unlock_idle);
}

/* "gfx90a:sramecc+:xnack-" has the features "+sramecc,-xnack". */
static MachineSpec amd_spec(Codegen *codegen, const char *target)
{
    char *rest = arena_string(codegen->arena, target);
    MachineSpec spec = {"amdgcn-amd-amdhsa", strsep(&rest, ":"), "", LLVMCodeGenLevelDefault};
    for (const char *feature; (feature = strsep(&rest, ":"));) {
        size_t length = strcspn(feature, "+-");
        bool is_known = (string_starts_with(feature, "xnack") && length == strlen("xnack")) ||
                        (string_starts_with(feature, "sramecc") && length == strlen("sramecc"));
        if (!is_known || strlen(feature) != length + 1)
            codegen_fail(codegen, GPULINK_ERROR_USAGE,
                         "'%s' in the target '%s' is none of xnack+, xnack-, sramecc+ and sramecc-", feature, target);
        spec.features = arena_printf(codegen->arena, "%s%s%c%.*s", spec.features, *spec.features ? "," : "",
                                     feature[length], (int)length, feature);
    }
    return spec;
}

MachineSpec codegen_machine_spec(Codegen *codegen, const char *target)
{
    if (string_starts_with(target, "gfx"))
        return amd_spec(codegen, target);
    if (string_starts_with(target, "sm_"))
        return (MachineSpec){"nvptx64-nvidia-cuda", target, "", LLVMCodeGenLevelDefault};
    const CpuLevel *level = cpu_level_find(target);
    if (level)
        return (MachineSpec){level->triple, level->processor, level->features, LLVMCodeGenLevelDefault};
    codegen_fail(codegen, GPULINK_ERROR_USAGE, "unknown target '%s'", target);
}

static Machine *take_idle(const char *key)
{
    lock_idle();
    Machine **link = &idle_machines;
    while (*link && !string_equal((*link)->key, key))
        link = &(*link)->next;
    Machine *machine = *link;
    if (machine)
        *link = machine->next;
    unlock_idle();
    return machine;
}

static void give_back(void *object)
{
    Machine *machine = object;
    lock_idle();
    machine->next = idle_machines;
    idle_machines = machine;
    unlock_idle();
}

static Machine *create(Codegen *codegen, MachineSpec spec, const char *key)
{
    LLVMTargetRef target;
    if (LLVMGetTargetFromTriple(spec.triple, &target, NULL))
        codegen_fail(codegen, GPULINK_ERROR_UNSUPPORTED, "gpulink does not generate code for '%s'", spec.triple);
    if (!llvm_knows_processor(target, spec.triple, spec.processor))
        codegen_fail(codegen, GPULINK_ERROR_USAGE, "LLVM %d does not know the processor '%s'", GPULINK_LLVM_MAJOR,
                     spec.processor);
    Machine *machine = malloc(sizeof *machine + strlen(key) + 1);
    if (!machine)
        arena_fail(codegen->arena, GPULINK_ERROR_OUT_OF_MEMORY);
    memcpy(machine->key, key, strlen(key) + 1);
    lock_idle(); /* for the flag, which only a new machine reads */
    llvm_set_flag("nvptx-short-ptr", spec.has_short_pointers);
    machine->handle = LLVMCreateTargetMachine(target, spec.triple, spec.processor, spec.features, spec.level,
                                              LLVMRelocPIC, LLVMCodeModelDefault);
    unlock_idle();
    llvm_use_init_array(machine->handle);
    return machine;
}

LLVMTargetMachineRef codegen_machine(Codegen *codegen, MachineSpec spec)
{
    spec.features = spec.features ? spec.features : "";
    const char *key = arena_printf(codegen->arena, "%s %s %s %d %d", spec.triple, spec.processor, spec.features,
                                   spec.level, spec.has_short_pointers);
    Machine *machine = take_idle(key);
    if (!machine)
        machine = create(codegen, spec, key);
    codegen_defer(codegen, give_back, machine);
    return machine->handle;
}
