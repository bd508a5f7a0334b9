/* Minima, maxima and medians of the vector ALU, for integers and floats alike. */
#include "vector.h"

#include <math.h>

/* Bits of the variant: which way the first two sources are compared, and which way their result and a third. */
enum { MIN = 0, MAX = 1, THEN_MIN = 2, THEN_MAX = 4, NAN_WINS = 8 };

static bool is_nan(const Lanes *lanes, Value value)
{
    return type_is_float(lanes->type) && isnan(value.real);
}

/* -0 is less than +0. A NaN is ignored, unless it signals in IEEE mode, which RDNA 4 lacks. */
static Value extreme(const Lanes *lanes, Value a, Value b, bool want_larger)
{
    if (!type_is_float(lanes->type))
        return ((int64_t)a.bits > (int64_t)b.bits) == want_larger ? a : b;
    bool nan_wins = lanes->instruction->variant & NAN_WINS;
    if ((nan_wins || (lanes->wave->mode & MODE_IEEE)) && (is_signalling(a.real) || is_signalling(b.real)))
        return (Value){(is_signalling(a.real) ? a : b).bits | DOUBLE_QUIET_BIT};
    if (isnan(a.real) || isnan(b.real))
        return is_nan(lanes, a) == nan_wins ? a : b;
    bool a_is_larger = a.real == b.real ? !signbit(a.real) : a.real > b.real;
    return a_is_larger == want_larger ? a : b;
}

static void choose(Lanes *lanes)
{
    const unsigned variant = lanes->instruction->variant;
    for (unsigned lane = 0; lane < lanes->count; lane++) {
        Value result = extreme(lanes, lanes->sources[0][lane], lanes->sources[1][lane], variant & MAX);
        if (variant & (THEN_MIN | THEN_MAX))
            result = extreme(lanes, result, lanes->sources[2][lane], variant & THEN_MAX);
        lanes->results[0][lane] = result;
    }
}

/* With a NaN among the three, it is their minimum. */
static void median(Lanes *lanes)
{
    for (unsigned lane = 0; lane < lanes->count; lane++) {
        Value a = lanes->sources[0][lane], b = lanes->sources[1][lane], c = lanes->sources[2][lane];
        Value low = extreme(lanes, a, b, false), high = extreme(lanes, a, b, true);
        lanes->results[0][lane] = is_nan(lanes, a) || is_nan(lanes, b) || is_nan(lanes, c)
                                      ? extreme(lanes, low, c, false)
                                      : extreme(lanes, low, extreme(lanes, high, c, false), true);
    }
}

const VectorOperation extreme_operations[] = {
    {"v_min v_min_num", "d:ss", choose, MIN},
    {"v_max v_max_num", "d:ss", choose, MAX},
    {"v_min3 v_min3_num", "d:sss", choose, MIN | THEN_MIN},
    {"v_max3 v_max3_num", "d:sss", choose, MAX | THEN_MAX},
    {"v_minmax v_minmax_num", "d:sss", choose, MIN | THEN_MAX},
    {"v_maxmin v_maxmin_num", "d:sss", choose, MAX | THEN_MIN},
    {"v_minimum", "d:ss", choose, MIN | NAN_WINS},
    {"v_maximum", "d:ss", choose, MAX | NAN_WINS},
    {"v_minimum3", "d:sss", choose, MIN | THEN_MIN | NAN_WINS},
    {"v_maximum3", "d:sss", choose, MAX | THEN_MAX | NAN_WINS},
    {"v_minimummaximum", "d:sss", choose, MIN | THEN_MAX | NAN_WINS},
    {"v_maximumminimum", "d:sss", choose, MAX | THEN_MIN | NAN_WINS},
    {"v_med3 v_med3_num", "d:sss", median, 0},
    {NULL, NULL, NULL, 0},
};
