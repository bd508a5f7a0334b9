#include <llvm/MC/MCAsmBackend.h>
#include <llvm/MC/MCCodeEmitter.h>
#include <llvm/MC/MCContext.h>
#include <llvm/MC/MCObjectFileInfo.h>
#include <llvm/MC/MCObjectWriter.h>
#include <llvm/MC/MCParser/MCTargetAsmParser.h>
#include <llvm/MC/MCStreamer.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/VirtualFileSystem.h>
#include <llvm/Target/TargetMachine.h>

extern "C" {
#include "base/log.h"
#include "codegen/llvm/assembler.h"
}

using namespace llvm;

namespace
{

struct Listener {
    const char *name;
    gpulink_log *log;
};

void report(const SMDiagnostic &diagnostic, void *context)
{
    const auto *listener = static_cast<const Listener *>(context);
    StringRef line = diagnostic.getLineContents();
    Position position = {listener->name,
                         static_cast<uint32_t>(std::max(diagnostic.getLineNo(), 0)),
                         static_cast<uint32_t>(diagnostic.getColumnNo() + 1),
                         {line.bytes_begin(), line.size()}};
    gpulink_severity severity = diagnostic.getKind() == SourceMgr::DK_Error     ? GPULINK_ERROR
                                : diagnostic.getKind() == SourceMgr::DK_Warning ? GPULINK_WARNING
                                                                                : GPULINK_NOTE;
    log_add(listener->log, severity, position, "%s", diagnostic.getMessage().str().c_str());
}

} // namespace

bool llvm_assemble(LLVMTargetMachineRef handle, const char *name, Bytes text, gpulink_log *log, Buffer *object)
{
    const auto *machine = reinterpret_cast<TargetMachine *>(handle);
    const Target &target = machine->getTarget();
    const MCSubtargetInfo &processor = *machine->getMCSubtargetInfo();
    const MCTargetOptions &options = machine->Options.MCOptions;

    Listener listener = {name, log};
    SourceMgr sources(makeIntrusiveRefCnt<vfs::InMemoryFileSystem>());
    sources.AddNewSourceBuffer(MemoryBuffer::getMemBufferCopy({reinterpret_cast<const char *>(text.data), text.size}),
                               SMLoc());
    sources.setDiagHandler(report, &listener);
    MCContext context(machine->getTargetTriple(), machine->getMCAsmInfo(), machine->getMCRegisterInfo(), &processor,
                      &sources, &options);
    context.setDiagnosticHandler([&](const SMDiagnostic &diagnostic, auto &&...) { report(diagnostic, &listener); });
    std::unique_ptr<MCObjectFileInfo> sections(target.createMCObjectFileInfo(context, true));
    context.setObjectFileInfo(sections.get());

    SmallString<0> bytes;
    raw_svector_ostream stream(bytes);
    std::unique_ptr<MCAsmBackend> backend(target.createMCAsmBackend(processor, *machine->getMCRegisterInfo(), options));
    std::unique_ptr<MCObjectWriter> writer = backend->createObjectWriter(stream);
    std::unique_ptr<MCStreamer> streamer(target.createMCObjectStreamer(
        machine->getTargetTriple(), context, std::move(backend), std::move(writer),
        std::unique_ptr<MCCodeEmitter>(target.createMCCodeEmitter(*machine->getMCInstrInfo(), context)), processor));
    std::unique_ptr<MCAsmParser> parser(createMCAsmParser(sources, context, *streamer, *machine->getMCAsmInfo()));
    std::unique_ptr<MCTargetAsmParser> instructions(
        target.createMCAsmParser(processor, *parser, *machine->getMCInstrInfo(), options));
    parser->setTargetParser(*instructions);
    if (parser->Run(false))
        return false;
    buffer_append(object, bytes.data(), bytes.size());
    return true;
}
