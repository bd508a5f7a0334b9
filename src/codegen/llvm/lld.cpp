/* LLD knows only files. The plugin is linked with --wrap for the few functions through which LLD reaches them and the
 * rest of the process (CMakeLists.txt has the list), and the replacements are here. */
extern "C" {
#include "codegen/llvm/lld.h"
#include "base/parallel.h"
}

#include <lld/Common/Driver.h>
#include <llvm/Support/FileOutputBuffer.h>
#include <llvm/Support/MemoryBuffer.h>

#include <atomic>
#include <mutex>
#include <pthread.h>

LLD_HAS_DRIVER(elf)

using namespace llvm;

namespace
{
struct Link {
    ArrayRef<LldInput> inputs;
    Buffer *image;
    ArrayRef<const char *> arguments;
    std::string messages;
    lld::Result result;
};

std::mutex turn;
thread_local const Link *running;
std::atomic<bool> can_run = true;

class MemoryOutput final : public FileOutputBuffer
{
  public:
    explicit MemoryOutput(Buffer *buffer) : FileOutputBuffer("-"), image(buffer)
    {
    }
    uint8_t *getBufferStart() const override
    {
        return image->data;
    }
    uint8_t *getBufferEnd() const override
    {
        return image->data + image->size;
    }
    size_t getBufferSize() const override
    {
        return image->size;
    }
    Error commit() override
    {
        return Error::success();
    }

  private:
    Buffer *image;
};

void *run_lld(void *context)
{
    Link *link = static_cast<Link *>(context);
    raw_string_ostream stream(link->messages);
    running = link;
    link->result = lld::lldMain(link->arguments, stream, stream, {{lld::Gnu, &lld::elf::link}});
    running = nullptr;
    return nullptr;
}

void watch_for_forks()
{
    pthread_atfork([] { turn.lock(); }, [] { turn.unlock(); }, [] { turn.unlock(); });
}
} // namespace

/* Stands for MemoryBuffer::getFile. An input's path is its index. */
ErrorOr<std::unique_ptr<MemoryBuffer>> read_input(const Twine &path, bool, bool, bool, std::optional<Align>) __asm__(
    "__wrap__ZN4llvm12MemoryBuffer7getFileERKNS_5TwineEbbbSt8optionalINS_5AlignEE");

ErrorOr<std::unique_ptr<MemoryBuffer>> read_input(const Twine &path, bool, bool, bool, std::optional<Align>)
{
    size_t index;
    if (!running || StringRef(path.str()).getAsInteger(10, index) || index >= running->inputs.size())
        return std::make_error_code(std::errc::no_such_file_or_directory);
    const LldInput &input = running->inputs[index];
    /* A copy, since LLD needs it aligned. */
    return MemoryBuffer::getMemBufferCopy({reinterpret_cast<const char *>(input.bytes.data), input.bytes.size},
                                          input.name);
}

/* Stands for FileOutputBuffer::create. */
Expected<std::unique_ptr<FileOutputBuffer>>
create_output(StringRef, size_t size, unsigned) __asm__("__wrap__ZN4llvm16FileOutputBuffer6createENS_9StringRefEmj");

Expected<std::unique_ptr<FileOutputBuffer>> create_output(StringRef, size_t size, unsigned)
{
    /* One damaged alignment can ask for terabytes of padding. */
    size_t largest_image = size_t(256) << 20;
    for (const LldInput &input : running->inputs)
        largest_image += 2 * input.bytes.size;
    buffer_truncate(running->image, 0);
    if (size > largest_image || !buffer_extend(running->image, size))
        return errorCodeToError(std::make_error_code(std::errc::file_too_large));
    memset(running->image->data, 0, size);
    return std::make_unique<MemoryOutput>(running->image);
}

/* Stands for cl::ResetAllOptionOccurrences, which would rewrite LLVM's options under the threads that are compiling. */
void keep_options() __asm__("__wrap__ZN4llvm2cl25ResetAllOptionOccurrencesEv");

void keep_options()
{
}

/* The signals belong to the host. */
extern "C" int __wrap_sigaction(int, const struct sigaction *, struct sigaction *)
{
    return 0;
}

bool lld_can_run()
{
    return can_run;
}

bool lld_link(const LldInput *inputs, size_t count, const char *const *flags, Buffer *image, Buffer *messages)
{
    static std::once_flag once;
    std::call_once(once, watch_for_forks);
    /* LLD's thread pool would hang after a fork. */
    std::vector<const char *> arguments = {
        "ld.lld", "-shared", "-o", "-", "--threads=1", "--no-dependent-libraries", "--no-demangle", "--error-limit=0"};
    for (; *flags; flags++)
        arguments.push_back(*flags);
    std::vector<std::string> paths(count);
    for (size_t i = 0; i < count; i++)
        arguments.push_back((paths[i] = std::to_string(i)).c_str());

    std::lock_guard<std::mutex> lock(turn);
    if (!can_run) {
        buffer_append_string(messages,
                             "an earlier input broke LLD in this process; link without the option in_process");
        return false;
    }
    /* LLD keeps each link's sections until the thread that ran it ends. */
    Link link = {{inputs, count}, image, arguments};
    pthread_t thread;
    if (thread_start(&thread, run_lld, &link))
        pthread_join(thread, nullptr);
    else
        run_lld(&link);
    can_run = link.result.canRunAgain;
    buffer_append(messages, link.messages.data(), link.messages.size());
    return link.result.retCode == 0;
}

/* Stands for the parts of LLVM that the plugin leaves out. */
extern "C" void codegen_absent()
{
}
