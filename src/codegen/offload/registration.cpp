#include <llvm/Frontend/Offloading/OffloadWrapper.h>
#include <llvm/Frontend/Offloading/Utility.h>
#include <llvm/IR/Constants.h>
#include <llvm/Transforms/Utils/ModuleUtils.h>

extern "C" {
#include "codegen/offload/registration.h"
#include "container/container.h"
}

using namespace llvm;

static ArrayRef<char> as_array(Bytes bytes)
{
    return {reinterpret_cast<const char *>(bytes.data), bytes.size};
}

void registration_embed(LLVMModuleRef module, Bytes bundle)
{
    embedBufferInModule(*unwrap(module), {{as_array(bundle).data(), bundle.size}, ""}, OFFLOADING_SECTION,
                        Align(object::OffloadBinary::getAlignment()));
}

void registration_drop_embedded(LLVMModuleRef module)
{
    auto is_embedded = [](Constant *constant) {
        auto *variable = dyn_cast<GlobalVariable>(constant);
        return variable && variable->getSection() == OFFLOADING_SECTION;
    };
    removeFromUsedLists(*unwrap(module), is_embedded);
    if (NamedMDNode *list = unwrap(module)->getNamedMetadata("llvm.embedded.objects"))
        list->eraseFromParent();
    for (GlobalVariable &variable : make_early_inc_range(unwrap(module)->globals())) {
        variable.removeDeadConstantUsers();
        if (is_embedded(&variable) && variable.use_empty())
            variable.eraseFromParent();
    }
}

/* Entries of its own let a wrapped object share a program with others. LLVM wants a variable for each end. */
static offloading::EntryArrayTy add_entries(Module &module, const Registration &registration, GlobalVariable *&end)
{
    static const object::OffloadKind kinds[] = {object::OFK_OpenMP, object::OFK_Cuda, object::OFK_HIP};
    SmallVector<Constant *> entries;
    for (const Handle &handle : ArrayRef(registration.handles, registration.handle_count))
        entries.push_back(offloading::getOffloadingEntryInitializer(module, kinds[registration.runtime],
                                                                    unwrap<Constant>(handle.address), handle.name,
                                                                    handle.size, 0, 0, nullptr)
                              .first);
    ArrayType *type = ArrayType::get(offloading::getEntryTy(module), entries.size());
    auto *begin = new GlobalVariable(module, type, true, GlobalValue::InternalLinkage,
                                     ConstantArray::get(type, entries), "gpulink.entries");
    end = new GlobalVariable(module, type, true, GlobalValue::ExternalLinkage, nullptr);
    return {begin, end};
}

char *registration_add(LLVMModuleRef module, const Registration *registration)
{
    Module &host = *unwrap(module);
    GlobalVariable *stand_in = nullptr;
    offloading::EntryArrayTy entries =
        registration->handles ? add_entries(host, *registration, stand_in) : offloading::getOffloadEntryArray(host);
    SmallVector<ArrayRef<char>> images;
    for (Bytes image : ArrayRef(registration->images, registration->image_count))
        images.push_back(as_array(image));
    /* CUDA 12 dropped the functions that register textures and surfaces. */
    Error error = registration->runtime == RUNTIME_OPENMP ? offloading::wrapOpenMPBinaries(host, images, entries)
                  : registration->runtime == RUNTIME_CUDA
                      ? offloading::wrapCudaBinary(host, images[0], entries, "", false)
                      : offloading::wrapHIPBinary(host, images[0], entries, "", false);
    if (stand_in) {
        Constant *one = ConstantInt::get(Type::getInt64Ty(host.getContext()), 1);
        stand_in->replaceAllUsesWith(ConstantExpr::getGetElementPtr(entries.first->getValueType(), entries.first, one));
        stand_in->eraseFromParent();
    }
    return error ? strdup(toString(std::move(error)).c_str()) : nullptr;
}
