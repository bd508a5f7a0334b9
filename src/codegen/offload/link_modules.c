/* The job that links a user's modules of LLVM IR. Libraries and the members of archives give what the others need. */
#include "codegen/llvm/extras.h"
#include "codegen/offload/intrinsics.h"
#include "container/container.h"
#include "target/cpu_level.h"

#include <llvm-c/Target.h>
#include <stdlib.h>

typedef enum Role { ROLE_PROGRAM, ROLE_MEMBER, ROLE_LIBRARY, ROLE_DONE } Role;

typedef struct Input {
    JobInput source;
    Role role;
    Family family;
    LLVMModuleRef module;        /* NULL once a link has used it up */
    VECTOR(const char *) offers; /* what it defines and has not been asked for */
} Input;

typedef struct Linking {
    Codegen *codegen;
    const char *target;
    Input *inputs;
    size_t input_count;
    Family family;
    LLVMModuleRef program; /* NULL until something has been taken */
    Map used, defined;     /* by inputs of other kinds */
    Map origins;           /* name to the Input that defines it, or else first declares it */
    Map kept;              /* both */
    Map available;         /* all that any input defines */
} Linking;

static const char *const family_names[] = {
    [FAMILY_NVPTX] = "nvptx64", [FAMILY_AMDGCN] = "amdgcn", [FAMILY_HOST] = cpu_architecture};

/* libdevice says so in its triple. ROCm's libraries, like most, export nothing that they insist on. */
static bool is_library(Codegen *codegen, LLVMModuleRef module)
{
    if (strstr(LLVMGetTarget(module), "-gpulibs"))
        return true;
    Globals globals = user_module_globals(codegen, module);
    bool offers = false;
    VECTOR_EACH (global, globals) {
        if (global_is_exported(*global) || function_is_kernel(*global, FAMILY_UNSTATED))
            return false;
        offers |= !LLVMIsDeclaration(*global) && !global_is_local(*global);
    }
    return offers;
}

static void open_input(Linking *linking, Input *input)
{
    Codegen *codegen = linking->codegen;
    input->module = user_module_parse(codegen, input->source, true);
    input->family = user_module_family(input->module);
    if (is_library(codegen, input->module))
        input->role = ROLE_LIBRARY;
    if (input->family == FAMILY_OTHER)
        codegen_fail_in(codegen, GPULINK_ERROR_UNSUPPORTED, input->source.name,
                        "this IR is for '%s'; gpulink takes nvptx64, amdgcn and %s Linux", LLVMGetTarget(input->module),
                        cpu_architecture);
    Globals globals = user_module_globals(codegen, input->module);
    VECTOR_EACH (global, globals) {
        if (LLVMIsDeclaration(*global) || global_is_local(*global))
            continue;
        const char *name = arena_string(codegen->arena, global_name(*global));
        map_put_string(&linking->available, codegen->arena, name, input);
        if (input->role != ROLE_PROGRAM)
            VECTOR_PUSH(codegen->arena, input->offers, name);
    }
}

/* The program's modules decide. Without any, the libraries serve PTX. */
static Family choose_family(const Linking *linking)
{
    const Input *first = NULL;
    bool has_program = false;
    for (const Input *input = linking->inputs; input < linking->inputs + linking->input_count; input++) {
        has_program |= input->role == ROLE_PROGRAM;
        if (input->role != ROLE_PROGRAM || input->family == FAMILY_UNSTATED)
            continue;
        if (input->family != FAMILY_NVPTX && input->family != family_of_target(linking->target))
            codegen_fail_in(linking->codegen, GPULINK_ERROR_NO_CODE, input->source.name,
                            "%s IR cannot be compiled for %s; only nvptx64 IR runs on every target",
                            family_names[input->family], linking->target);
        if (first && first->family != input->family)
            codegen_fail_in(linking->codegen, GPULINK_ERROR_LINK, input->source.name,
                            "%s IR cannot be linked with the %s IR of %s", family_names[input->family],
                            family_names[first->family], first->source.name);
        first = input;
    }
    return first                                   ? first->family
           : has_program && !linking->kept.entries ? family_of_target(linking->target)
                                                   : FAMILY_NVPTX;
}

/* A function's own processor overrides the machine's, and would give code for another GPU in silence. */
static void check_processor(const Linking *linking, const Input *input)
{
    FOR_EACH_FUNCTION (function, input->module) {
        const char *own = function_text_attribute(linking->codegen, function, "target-cpu");
        if (string_starts_with(own, "gfx") && !container_code_runs_on(own, linking->target))
            codegen_fail_in(linking->codegen, GPULINK_ERROR_NO_CODE, input->source.name,
                            "'%s' was compiled for %s, not for %s", global_name(function), own, linking->target);
    }
}

static void start_program(Linking *linking)
{
    Codegen *codegen = linking->codegen;
    MachineSpec spec = codegen_machine_spec(codegen, linking->family == FAMILY_NVPTX ? "sm_80" : linking->target);
    for (const Input *input = linking->inputs; input < linking->inputs + linking->input_count; input++)
        spec.has_short_pointers |= input->family == FAMILY_NVPTX && user_module_has_short_pointers(input->module);
    linking->program = codegen_module(codegen, "program", codegen_machine(codegen, spec));
}

/* Compilers spell one triple and one layout in several ways, and LLVM would warn of each. */
static void prepare_to_link(Linking *linking, const Input *input)
{
    if (!linking->program)
        start_program(linking);
    if (linking->family == FAMILY_AMDGCN)
        check_processor(linking, input);
    user_module_check_layout(linking->codegen, input->module, input->source.name,
                             LLVMGetModuleDataLayout(linking->program));
    LLVMSetTarget(input->module, LLVMGetTarget(linking->program));
    LLVMSetDataLayout(input->module, LLVMGetDataLayoutStr(linking->program));
}

static uint64_t size_of(const Linking *linking, LLVMTypeRef type)
{
    return LLVMTypeIsSized(type) ? LLVMABISizeOfType(LLVMGetModuleDataLayout(linking->program), type) : 0;
}

/* By size alone, since each module has its own names for structures, and its own idea of what is a pointer. */
static bool signatures_agree(const Linking *linking, Value a, Value b)
{
    LLVMTypeRef type_a = LLVMGlobalGetValueType(a), type_b = LLVMGlobalGetValueType(b);
    if (LLVMIsFunctionVarArg(type_a) || LLVMIsFunctionVarArg(type_b))
        return true;
    bool agree = LLVMCountParams(a) == LLVMCountParams(b) &&
                 size_of(linking, LLVMGetReturnType(type_a)) == size_of(linking, LLVMGetReturnType(type_b));
    for (unsigned i = 0; agree && i < LLVMCountParams(a); i++)
        agree = size_of(linking, parameter_shape(a, i).type) == size_of(linking, parameter_shape(b, i).type);
    return agree;
}

/* NULL if LLVM may join the two. It would join them in most of these cases too, in silence. */
static const char *find_clash(const Linking *linking, Value earlier, Value later)
{
    bool is_code = LLVMGetTypeKind(LLVMGlobalGetValueType(later)) == LLVMFunctionTypeKind;
    if (is_code != (LLVMGetTypeKind(LLVMGlobalGetValueType(earlier)) == LLVMFunctionTypeKind))
        return "is a function in one and a variable in the other";
    if (!LLVMIsDeclaration(earlier) && !LLVMIsDeclaration(later) && LLVMGetLinkage(earlier) == LLVMExternalLinkage &&
        LLVMGetLinkage(later) == LLVMExternalLinkage)
        return "is defined in both";
    if (LLVMIsAFunction(earlier) && LLVMIsAFunction(later) && !signatures_agree(linking, earlier, later))
        return "has different signatures";
    return NULL;
}

static void check_symbols(Linking *linking, Input *input)
{
    Codegen *codegen = linking->codegen;
    Globals globals = user_module_globals(codegen, input->module);
    VECTOR_EACH (global, globals) {
        const char *name = global_name(*global);
        Value earlier = user_module_find(linking->program, name);
        if (global_is_local(*global) || (input->role == ROLE_LIBRARY && !earlier))
            continue;
        const Input *origin = map_get_string(&linking->origins, name);
        const char *clash =
            origin && earlier && !global_is_local(earlier) ? find_clash(linking, earlier, *global) : NULL;
        if (clash)
            report_error(codegen->reporter, GPULINK_ERROR_LINK, NULL, "%s and %s cannot be linked: '%s' %s",
                         origin->source.name, input->source.name, name, clash);
        if (!origin || !LLVMIsDeclaration(*global))
            map_put_string(&linking->origins, codegen->arena, name, input);
    }
    codegen_stop_on_error(codegen);
}

static void take_whole(Linking *linking, Input *input)
{
    const char *problem = codegen_keep_message(linking->codegen, llvm_materialize(input->module));
    if (*problem)
        codegen_fail_in(linking->codegen, GPULINK_ERROR_FORMAT, input->source.name, "damaged bitcode: %s", problem);
    prepare_to_link(linking, input);
    user_module_verify(linking->codegen, input->module, input->source.name);
    if (linking->family != FAMILY_HOST)
        math_call_library(linking->codegen, input->module, linking->family, &linking->available);
    check_symbols(linking, input);
    linking->codegen->llvm_file = input->source.name;
    codegen_link_modules(linking->codegen, linking->program, input->module);
    linking->codegen->llvm_file = NULL;
    input->role = ROLE_DONE;
}

static bool is_wanted(const Linking *linking, const char *name)
{
    Value present = linking->program ? user_module_find(linking->program, name) : NULL;
    if (present && global_is_local(present))
        present = NULL;
    return !map_get_string(&linking->defined, name) &&
           (present ? LLVMIsDeclaration(present) : map_get_string(&linking->used, name) != NULL);
}

/* LLVM's linker takes from a library what the program declares. */
static void declare_like(LLVMModuleRef program, Value definition)
{
    const char *name = global_name(definition);
    LLVMTypeRef type = LLVMGlobalGetValueType(definition);
    Value present = user_module_find(program, name);
    if (present && !global_is_local(present))
        return;
    if (present)
        LLVMSetValueName2(present, "", 0);
    if (LLVMGetTypeKind(type) == LLVMFunctionTypeKind)
        LLVMAddFunction(program, name, type);
    else
        LLVMAddGlobalInAddressSpace(program, type, name, LLVMGetPointerAddressSpace(LLVMTypeOf(definition)));
}

static void take_from_library(Linking *linking, Input *library)
{
    Codegen *codegen = linking->codegen;
    if (!library->module)
        library->module = user_module_parse(codegen, library->source, true);
    prepare_to_link(linking, library);
    Globals globals = user_module_globals(codegen, library->module);
    VECTOR_EACH (global, globals) {
        if (LLVMIsDeclaration(*global) || global_is_local(*global))
            continue;
        if (map_get_string(&linking->defined, global_name(*global))) {
            llvm_drop_definition(*global);
            continue;
        }
        LLVMSetLinkage(*global, LLVMLinkOnceODRLinkage);
        if (is_wanted(linking, global_name(*global)))
            declare_like(linking->program, *global);
    }
    check_symbols(linking, library);
    codegen->llvm_file = library->source.name;
    codegen_link_library(codegen, linking->program, library->module);
    codegen->llvm_file = NULL;
    library->module = NULL;
    user_module_verify(codegen, linking->program, library->source.name);
    if (linking->family != FAMILY_HOST)
        math_call_library(codegen, linking->program, linking->family, &linking->available);
}

static bool take_if_wanted(Linking *linking, Input *input)
{
    if (input->role == ROLE_DONE || (input->family != FAMILY_UNSTATED && input->family != linking->family))
        return false;
    size_t left = 0;
    VECTOR_EACH (name, input->offers) {
        if (!is_wanted(linking, *name))
            input->offers.items[left++] = *name;
    }
    if (left == input->offers.count)
        return false;
    input->offers.count = left;
    if (input->role == ROLE_MEMBER)
        take_whole(linking, input);
    else
        take_from_library(linking, input);
    return true;
}

static void read_names(Linking *linking, const char *option, Map *names)
{
    OptionList list = codegen_option_list(linking->codegen, option);
    VECTOR_EACH (name, list) {
        map_put_string(names, linking->codegen->arena, *name, names);
        map_put_string(&linking->kept, linking->codegen->arena, *name, names);
    }
}

static void open_inputs(Linking *linking)
{
    Codegen *codegen = linking->codegen;
    OptionList members = codegen_option_list(codegen, "members");
    VECTOR_EACH (member, members) {
        size_t index = strtoul(*member, NULL, 10);
        if (index < linking->input_count)
            linking->inputs[index].role = ROLE_MEMBER;
    }
    /* Archives alone are the program itself. */
    for (size_t i = 0; i < linking->input_count && members.count == linking->input_count && !linking->kept.entries; i++)
        linking->inputs[i].role = ROLE_PROGRAM;
    for (size_t i = 0; i < linking->input_count; i++) {
        linking->inputs[i].source = codegen->job->inputs[i];
        if (!linking->inputs[i].source.name)
            linking->inputs[i].source.name = arena_printf(codegen->arena, "module %zu", i + 1);
        open_input(linking, &linking->inputs[i]);
    }
}

/* Any that the program's first module suits. */
static const char *guess_target(const Linking *linking)
{
    const Input *input = linking->inputs;
    while (input + 1 < linking->inputs + linking->input_count && input->role != ROLE_PROGRAM)
        input++;
    const char *own = user_module_target(linking->codegen, input->module);
    return *own ? own : input->family == FAMILY_AMDGCN ? "gfx1100" : "sm_80";
}

static void drop_unwanted_kernels(const Linking *linking)
{
    Codegen *codegen = linking->codegen;
    OptionList names = codegen_option_list(codegen, "kernels");
    Map wanted = {0};
    VECTOR_EACH (name, names)
        map_put_string(&wanted, codegen->arena, *name, &wanted);
    Globals globals = names.count ? user_module_globals(codegen, linking->program) : (Globals){0};
    VECTOR_EACH (global, globals) {
        const char *name = global_name(*global);
        if (function_is_kernel(*global, FAMILY_UNSTATED) && !LLVMGetFirstUse(*global) &&
            !map_get_string(&wanted, name) && !map_get_string(&linking->kept, name))
            LLVMDeleteFunction(*global);
    }
}

static Bytes compile(const Linking *linking)
{
    drop_unwanted_kernels(linking);
    if (linking->family == FAMILY_NVPTX)
        return nvptx_compile_module(linking->codegen, linking->program, &linking->kept);
    if (linking->family == FAMILY_AMDGCN)
        return amdgcn_compile_module(linking->codegen, linking->program, &linking->kept);
    return host_compile_module(linking->codegen, linking->program);
}

Bytes job_compile_ir(Codegen *codegen)
{
    size_t count = codegen->job->input_count;
    Linking linking = {codegen, job_option(codegen->job, "target"), ARENA_ARRAY(codegen->arena, Input, count), count};
    read_names(&linking, "used", &linking.used);
    read_names(&linking, "defined", &linking.defined);
    read_names(&linking, "defined", &linking.available);
    open_inputs(&linking);
    bool only_checks = !linking.target;
    if (only_checks)
        linking.target = guess_target(&linking);
    linking.family = choose_family(&linking);
    for (size_t i = 0; i < count; i++) {
        if (linking.inputs[i].role == ROLE_PROGRAM)
            take_whole(&linking, &linking.inputs[i]);
    }
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (size_t i = 0; i < count; i++)
            has_grown |= take_if_wanted(&linking, &linking.inputs[i]);
    }
    bool is_compiled = linking.program && (!only_checks || linking.family == FAMILY_NVPTX);
    Buffer *answer = codegen_buffer(codegen);
    buffer_append_field(answer, bytes_of_string(!linking.program                 ? ""
                                                : linking.family == FAMILY_NVPTX ? "ptx"
                                                                                 : "code"));
    buffer_append_field(answer, is_compiled ? compile(&linking) : (Bytes){0});
    return codegen_buffer_bytes(codegen, answer);
}
