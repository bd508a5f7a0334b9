/* The table of special registers. */
#include "ptx/special.h"

#include "ptx/lexer.h"

static const Special specials[] = {
    {"%tid", TYPE_U32, .is_vector = true, .was_narrower = true},
    {"%ntid", TYPE_U32, .is_vector = true, .was_narrower = true},
    {"%ctaid", TYPE_U32, .is_vector = true, .was_narrower = true},
    {"%nctaid", TYPE_U32, .is_vector = true, .was_narrower = true},
    {"%laneid", TYPE_U32},
    {"%warpid", TYPE_U32},
    {"%nwarpid", TYPE_U32},
    {"%smid", TYPE_U32},
    {"%nsmid", TYPE_U32},
    {"%gridid", TYPE_U64, .was_narrower = true},
    {"%lanemask_eq", TYPE_U32},
    {"%lanemask_le", TYPE_U32},
    {"%lanemask_lt", TYPE_U32},
    {"%lanemask_ge", TYPE_U32},
    {"%lanemask_gt", TYPE_U32},
    {"%clock", TYPE_U32},
    {"%clock_hi", TYPE_U32, .version = 50},
    {"%clock64", TYPE_U64},
    {"%globaltimer", TYPE_U64, .version = 31},
    {"%globaltimer_lo", TYPE_U32, .version = 31},
    {"%globaltimer_hi", TYPE_U32, .version = 31},
    {"%pm#", TYPE_U32, .count = 8},
    {"%pm#_64", TYPE_U64, .count = 8, .version = 40, .sm = 50},
    {"%envreg#", TYPE_B32, .count = 32},
    {"%total_smem_size", TYPE_U32, .version = 41},
    {"%dynamic_smem_size", TYPE_U32, .version = 41},
    {"%aggr_smem_size", TYPE_U32, .version = 81, .sm = 90},
    {"%reserved_smem_offset_begin", TYPE_B32, .version = 76, .sm = 80},
    {"%reserved_smem_offset_end", TYPE_B32, .version = 76, .sm = 80},
    {"%reserved_smem_offset_cap", TYPE_B32, .version = 76, .sm = 80},
    {"%reserved_smem_offset_#", TYPE_B32, .count = 2, .version = 76, .sm = 80},
    {"%perctamemoryoffset", TYPE_U64, .version = 91},
    {"%perctamemorysize", TYPE_U32, .version = 91},
    {"%current_graph_exec", TYPE_U64, .version = 80, .sm = 50},
    {"%is_explicit_cluster", TYPE_PRED, .version = 78, .sm = 90},
    {"%clusterid", TYPE_U32, .is_vector = true, .version = 78, .sm = 90},
    {"%nclusterid", TYPE_U32, .is_vector = true, .version = 78, .sm = 90},
    {"%cluster_ctaid", TYPE_U32, .is_vector = true, .version = 78, .sm = 90},
    {"%cluster_nctaid", TYPE_U32, .is_vector = true, .version = 78, .sm = 90},
    {"%cluster_ctarank", TYPE_U32, .version = 78, .sm = 90},
    {"%cluster_nctarank", TYPE_U32, .version = 78, .sm = 90},
};

static bool matches(const Special *special, const char *name, const char *end)
{
    for (const char *pattern = special->name; *pattern; pattern++) {
        if (name == end || (*pattern == '#' ? !is_digit(*name) : *pattern != *name))
            return false;
        int number = *name++ - '0';
        if (*pattern == '#' && number > 0 && name != end && is_digit(*name))
            number = number * 10 + *name++ - '0';
        if (*pattern == '#' && number >= special->count)
            return false;
    }
    return name == end;
}

const Special *special_find(const char *name, size_t length)
{
    for (size_t i = 0; length > 0 && name[0] == '%' && i < COUNT_OF(specials); i++) {
        if (matches(&specials[i], name, name + length))
            return &specials[i];
    }
    return NULL;
}
