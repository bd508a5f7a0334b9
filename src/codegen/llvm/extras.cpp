#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/DebugInfo.h>
#include <llvm/IR/GlobalVariable.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Linker/Linker.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/CrashRecoveryContext.h>
#include <llvm/Support/PrettyStackTrace.h>
#include <llvm/Support/SaveAndRestore.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/IPO/FunctionImport.h>
#include <llvm/Transforms/IPO/Internalize.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

extern "C" {
#include "base/log.h"
#include "codegen/llvm/extras.h"
}

using namespace llvm;

static StringRef as_string(Bytes bytes)
{
    return {reinterpret_cast<const char *>(bytes.data), bytes.size};
}

static bool is_bitcode(Bytes bytes)
{
    return bytes.size >= 4 && isBitcode(bytes.data, bytes.data + bytes.size);
}

static thread_local gpulink_log *fatal_error_log;

/* One damaged count makes LLVM's bitcode reader fill tens of gigabytes, so while it runs no block may be out of all
 * proportion to the job's bitcode. The plugin is linked with --wrap=malloc. */
static thread_local size_t bitcode_bytes;
static thread_local bool is_reading_bitcode;

extern "C" void *__real_malloc(size_t size);

extern "C" void *__wrap_malloc(size_t size)
{
    constexpr size_t always_fine = size_t(64) << 20, largest_ratio = 256;
    bool is_absurd = size > always_fine && is_reading_bitcode && size / largest_ratio > bitcode_bytes;
    return is_absurd ? nullptr : __real_malloc(size);
}

static void leave_job()
{
    if (CrashRecoveryContext *recovery = CrashRecoveryContext::GetCurrent())
        recovery->HandleExit(1);
}

/* When no instruction fits, LLVM prints a tree of its nodes, whose root is like "t9: f32,ch = fsin afn t3", and then
 * the function's name. Only the operation, its type and that name mean anything to a user. */
static std::string without_nodes(StringRef reason)
{
    if (!reason.consume_front("Cannot select: "))
        return reason.rtrim().str();
    if (reason.consume_front("intrinsic %"))
        return ("the target has no instruction for the intrinsic " + reason.rtrim()).str();
    auto [results, rest] = reason.split('\n').first.split(" = ");
    StringRef operation = rest.take_until([](char letter) { return letter == ' ' || letter == '<'; });
    StringRef type = results.split(": ").second.split(',').first;
    StringRef function = reason.rsplit("In function: ").second.rtrim();
    return ("the target has no instruction for the operation " + operation +
            (type == "ch" ? "" : " with a result of the type " + type.str()) + ", in '" + function + "'")
        .str();
}

static void leave_on_fatal_error(void *, const char *reason, bool)
{
    log_error(fatal_error_log, GPULINK_ERROR_COMPILER, "LLVM cannot compile this: %.1000s",
              without_nodes(reason).c_str());
    leave_job();
}

static void leave_on_failed_allocation(void *, const char *, bool)
{
    log_error(fatal_error_log, GPULINK_ERROR_COMPILER,
              is_reading_bitcode ? "LLVM ran out of memory on bitcode, which is probably damaged"
                                 : "LLVM ran out of memory");
    leave_job();
    abort();
}

void llvm_catch_fatal_errors()
{
    CrashRecoveryContext::Enable(); /* without its signal handlers: lld.cpp stands in for sigaction */
    install_fatal_error_handler(leave_on_fatal_error);
    install_bad_alloc_error_handler(leave_on_failed_allocation);
    install_out_of_memory_new_handler(); /* of the plugin's own libstdc++ */
}

bool llvm_run_until_fatal_error(void (*body)(void *context), void *context, gpulink_log *log)
{
    fatal_error_log = log;
    bitcode_bytes = 0;
    is_reading_bitcode = false;
    const void *stack = SavePrettyStackState();
    bool has_returned = CrashRecoveryContext().RunSafely([&] { body(context); });
    RestorePrettyStackState(stack);
    fatal_error_log = nullptr;
    return has_returned;
}

bool llvm_knows_processor(LLVMTargetRef target, const char *triple, const char *processor)
{
    std::unique_ptr<MCSubtargetInfo> generic(
        reinterpret_cast<const Target *>(target)->createMCSubtargetInfo(Triple(triple), "", ""));
    return generic->isCPUStringValid(processor);
}

void llvm_set_flag(const char *name, bool value)
{
    static_cast<cl::opt<bool> *>(cl::getRegisteredOptions().lookup(name))->setValue(value);
}

void llvm_use_init_array(LLVMTargetMachineRef machine)
{
    reinterpret_cast<TargetMachine *>(machine)->Options.UseInitArray = true;
}

char *llvm_bitcode_producer(Bytes bytes)
{
    if (!is_bitcode(bytes))
        return nullptr;
    std::optional<std::string> producer = expectedToOptional(getBitcodeProducerString({as_string(bytes), ""}));
    return producer ? strdup(producer->c_str()) : nullptr;
}

gpulink_status llvm_parse_module(LLVMContextRef context, const char *name, Bytes bytes, bool lazily, gpulink_log *log,
                                 LLVMModuleRef *module)
{
    StringRef contents = as_string(bytes);
    contents.consume_front("\xef\xbb\xbf"); /* a byte order mark */
    std::unique_ptr<MemoryBuffer> copy = MemoryBuffer::getMemBufferCopy(contents, name ? name : "input");
    SMDiagnostic error;
    SaveAndRestore reading(is_reading_bitcode, is_bitcode(bytes));
    bitcode_bytes += bytes.size;
    /* Text gets its alignments as it is read, so it needs a layout by then. */
    ParserCallbacks callbacks([](StringRef triple, StringRef layout) -> std::optional<std::string> {
        Triple parsed(triple);
        bool is_ours = parsed.isNVPTX() || parsed.isAMDGCN() || parsed.isX86() || parsed.isAArch64();
        return layout.empty() && is_ours ? std::optional(parsed.computeDataLayout()) : std::nullopt;
    });
    std::unique_ptr<Module> parsed = lazily && is_bitcode(bytes)
                                         ? getLazyIRModule(std::move(copy), error, *unwrap(context))
                                         : parseIR(*copy, error, *unwrap(context), callbacks);
    *module = wrap(parsed.release());
    if (*module)
        return GPULINK_OK;
    if (is_bitcode(bytes))
        return log_file_error(log, GPULINK_ERROR_FORMAT, name, "damaged bitcode: %s", error.getMessage().str().c_str());
    StringRef line = error.getLineContents();
    Position position = {name,
                         static_cast<uint32_t>(std::max(error.getLineNo(), 0)),
                         static_cast<uint32_t>(error.getColumnNo() + 1),
                         {line.bytes_begin(), line.size()}};
    log_add(log, GPULINK_ERROR, position, "%s", error.getMessage().str().c_str());
    return GPULINK_ERROR_INVALID_CODE;
}

char *llvm_materialize(LLVMModuleRef module)
{
    SaveAndRestore reading(is_reading_bitcode, true);
    Error error = unwrap(module)->materializeAll();
    return error ? strdup(toString(std::move(error)).c_str()) : nullptr;
}

void llvm_strip_unusable_debug_info(LLVMModuleRef module)
{
    bool is_broken = false;
    if (getDebugMetadataVersionFromModule(*unwrap(module)) != DEBUG_METADATA_VERSION ||
        (!verifyModule(*unwrap(module), nullptr, &is_broken) && is_broken))
        StripDebugInfo(*unwrap(module));
}

void llvm_drop_definition(LLVMValueRef global)
{
    convertToDeclaration(*unwrap<GlobalValue>(global));
}

LLVMValueRef llvm_clone_function(LLVMValueRef function)
{
    ValueToValueMapTy copies;
    return wrap(CloneFunction(unwrap<Function>(function), copies));
}

LLVMValueRef llvm_declare_like(LLVMValueRef function)
{
    Function *model = unwrap<Function>(function);
    Function *twin =
        Function::Create(model->getFunctionType(), model->getLinkage(), model->getName(), model->getParent());
    twin->copyAttributesFrom(model);
    return wrap(twin);
}

LLVMBool llvm_link_library(LLVMModuleRef destination, LLVMModuleRef source)
{
    SaveAndRestore reading(is_reading_bitcode, true);
    return Linker::linkModules(*unwrap(destination), std::unique_ptr<Module>(unwrap(source)), Linker::LinkOnlyNeeded);
}

LLVMBool llvm_link_needed(LLVMModuleRef destination, LLVMModuleRef source)
{
    return Linker::linkModules(
        *unwrap(destination), std::unique_ptr<Module>(unwrap(source)), Linker::LinkOnlyNeeded,
        [](Module &module, const StringSet<> &taken) {
            internalizeModule(module, [&](const GlobalValue &value) { return !taken.contains(value.getName()); });
        });
}

LLVMValueRef llvm_add_retained_global(LLVMModuleRef module, LLVMValueRef contents)
{
    auto *constant = unwrap<Constant>(contents);
    auto *global = new GlobalVariable(*unwrap(module), constant->getType(), true, GlobalValue::PrivateLinkage, constant,
                                      "gpulink.section");
    /* Not llvm.used: a reused target machine remembers those by address, and would flag later globals at random. */
    appendToCompilerUsed(*unwrap(module), global);
    return wrap(global);
}

void llvm_allow_far_address(LLVMValueRef variable)
{
    llvm::unwrap<llvm::GlobalVariable>(variable)->setCodeModel(llvm::CodeModel::Large);
}
