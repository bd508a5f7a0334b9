/* Reads the metadata note with LLVM's MessagePack reader and verifier, which have no C API. */
#include "metadata.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <llvm/ADT/ArrayRef.h>
#include <llvm/BinaryFormat/AMDGPUMetadataVerifier.h>
#include <llvm/BinaryFormat/MsgPackDocument.h>

using llvm::msgpack::DocNode;

static char *copy_string(DocNode &node)
{
    return strndup(node.getString().data(), node.getString().size());
}

static size_t number(DocNode &node)
{
    return node.getKind() == llvm::msgpack::Type::Int ? static_cast<size_t>(node.getInt()) : node.getUInt();
}

static KernelMetadata read_kernel(llvm::msgpack::MapDocNode &fields)
{
    KernelMetadata kernel = {};
    kernel.name = copy_string(fields[".name"]);
    kernel.symbol = copy_string(fields[".symbol"]);
    kernel.kernarg_size = number(fields[".kernarg_segment_size"]);
    kernel.max_threads = number(fields[".max_flat_workgroup_size"]);
    kernel.vgprs = number(fields[".vgpr_count"]);
    size_t axis = 0;
    for (DocNode &size : fields[".reqd_workgroup_size"].getArray(true))
        kernel.required_block[axis++] = number(size);
    auto &arguments = fields[".args"].getArray(true);
    kernel.arguments = new ArgumentMetadata[arguments.size()];
    for (DocNode &argument : arguments) {
        auto &map = argument.getMap();
        kernel.arguments[kernel.argument_count++] = {copy_string(map[".value_kind"]), number(map[".offset"]),
                                                     number(map[".size"])};
    }
    return kernel;
}

bool metadata_parse(Metadata *metadata, const void *note, size_t size)
{
    llvm::msgpack::Document document;
    if (!document.readFromBlob({static_cast<const char *>(note), size}, false) ||
        !llvm::AMDGPU::HSAMD::V3::MetadataVerifier(true).verify(document.getRoot()))
        return false;
    auto &kernels = document.getRoot().getMap()["amdhsa.kernels"].getArray();
    auto *all = new KernelMetadata[metadata->kernel_count + kernels.size()];
    std::copy_n(metadata->kernels, metadata->kernel_count, all);
    delete[] metadata->kernels;
    metadata->kernels = all;
    for (DocNode &kernel : kernels)
        all[metadata->kernel_count++] = read_kernel(kernel.getMap());
    return true;
}

void metadata_free(Metadata *metadata)
{
    for (KernelMetadata &kernel : llvm::MutableArrayRef(metadata->kernels, metadata->kernel_count)) {
        for (size_t i = 0; i < kernel.argument_count; i++)
            free(kernel.arguments[i].kind);
        delete[] kernel.arguments;
        free(kernel.name);
        free(kernel.symbol);
    }
    delete[] metadata->kernels;
}
