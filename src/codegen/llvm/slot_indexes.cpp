/* LLVM numbers machine instructions with gaps, and renumbers the ones that follow when a gap is used up, until it meets
 * a larger gap. One pass of a scheduler uses up all gaps. In its next pass, each move then renumbers the whole rest of
 * the function, which takes most of the time for a long kernel. The plugin is linked with --wrap, so that such a
 * function gets fresh gaps instead. No instruction changes its order by that. */
#include <llvm/CodeGen/SlotIndexes.h>

using namespace llvm;

#define RENUMBER_SYMBOL                                                                                                \
    "_ZN4llvm11SlotIndexes15renumberIndexesENS_14ilist_iteratorINS_12ilist_detail12node_optionsINS_"                   \
    "14IndexListEntryELb0ELb0EvLb0EvEELb0ELb0EEE"
using Entry = simple_ilist<IndexListEntry>::iterator;
using Renumber = void(SlotIndexes *, Entry);
Renumber renumber_locally asm("__real_" RENUMBER_SYMBOL), renumber asm("__wrap_" RENUMBER_SYMBOL);

/* The local renumbering leaves gaps of half the usual size. */
static bool meets_gap_soon(SlotIndexes *indexes, Entry entry)
{
    enum { LONGEST_RUN = 2000 };
    unsigned index = std::prev(entry)->getIndex();
    for (unsigned i = 0; i < LONGEST_RUN; i++, ++entry) {
        index += SlotIndex::InstrDist / 2;
        if (SlotIndex(&*entry, 0) == indexes->getLastIndex() || std::next(entry)->getIndex() > index)
            return true;
    }
    return false;
}

void renumber(SlotIndexes *indexes, Entry entry)
{
    if (meets_gap_soon(indexes, entry))
        renumber_locally(indexes, entry);
    else
        indexes->packIndexes();
}
