#ifndef TILE_ASCEND_PRELUDE
#define TILE_ASCEND_PRELUDE
#include <cstdint>
#include <pto/pto-inst.hpp>

#if defined(__DAV_CUBE__) || defined(__DAV_VEC__)
namespace tile_ascend {
using namespace pto;
#define TILE_INLINE AICORE inline __attribute__((always_inline))

// Template sizes are bounds, and the constructor takes the true ones. In UB, C is the row stride.
template <class T, int R, int C>
using Ub = Tile<TileType::Vec, T, R, C, BLayout::RowMajor, -1, -1>;
template <class T, int R>
using UbColumn = Tile<TileType::Vec, T, R, 1, BLayout::ColMajor, -1, -1>;
template <class T, int R, int C>
using L1 = Tile<TileType::Mat, T, R, C, BLayout::ColMajor, -1, -1, SLayout::RowMajor, 512>;
template <class T, int R, int C>  // the bytes of an L1<T, C, R>, read as its transpose
using L1Transposed = Tile<TileType::Mat, T, R, C, BLayout::RowMajor, -1, -1, SLayout::ColMajor, 512>;
// L0 has no strides, so its tiles are packed by their true sizes.
template <class T, int R, int C> using L0A = TileLeftCompact<T, R, C, -1, -1>;
template <class T, int R, int C> using L0B = TileRightCompact<T, R, C, -1, -1>;
template <class T, int R, int C> using L0C = TileAccCompact<T, R, C, -1, -1>;
// Only a store has a stride, with which it can take the top of a product of R rows.
template <class T, int R, int C> using L0CStrided = TileAcc<T, R, C, -1, -1>;

template <class T>
using Gm = GlobalTensor<T, pto::Shape<1, 1, 1, -1, -1>, pto::Stride<1, 1, 1, -1, 1>>;
template <class T>
TILE_INLINE Gm<T> gm(__gm__ uint8_t *start, int64_t rows, int64_t columns, int64_t stride) {
  return Gm<T>((__gm__ T *)start, pto::Shape<1, 1, 1, -1, -1>(rows, columns),
               pto::Stride<1, 1, 1, -1, 1>(stride));
}

template <class To, class From> TILE_INLINE To bits_as(From value) {
  union { From from; To to; } both = {value};
  return both.to;
}

// The scalar unit's way to UB. A mask has a bit for each element.
template <class T> TILE_INLINE T read_ub(int64_t address) {
  Ub<T, 1, 32 / sizeof(T)> block(1, 32 / sizeof(T));
  TASSIGN(block, address & ~31);
  return block.GetValue((address & 31) / sizeof(T));
}
template <class T> TILE_INLINE void write_ub(int64_t address, T value) {
  Ub<T, 1, 32 / sizeof(T)> block(1, 32 / sizeof(T));
  TASSIGN(block, address & ~31);
  block.SetValue((address & 31) / sizeof(T), value);
}
TILE_INLINE bool read_bit(int64_t bit) { return read_ub<uint8_t>(bit >> 3) >> (bit & 7) & 1; }
TILE_INLINE void write_bit(int64_t bit, bool value) {
  const int others = read_ub<uint8_t>(bit >> 3) & ~(1 << (bit & 7));
  write_ub<uint8_t>(bit >> 3, others | int(value) << (bit & 7));
}

// Integers wrap, and a division by zero, which may be hoisted out of its guard, gives 0.
template <class T> TILE_INLINE T plus(T a, T b) { return T(uint64_t(a) + uint64_t(b)); }
template <class T> TILE_INLINE T minus(T a, T b) { return T(uint64_t(a) - uint64_t(b)); }
template <class T> TILE_INLINE T times(T a, T b) { return T(uint64_t(a) * uint64_t(b)); }
template <class T> TILE_INLINE T least(T a, T b) { return a < b || a != a ? a : b; }
template <class T> TILE_INLINE T most(T a, T b) { return a > b || a != a ? a : b; }
template <class T> TILE_INLINE T over(T a, T b) {
  return b == 0 ? 0 : b < 0 && b == T(-1) ? minus<T>(0, a) : a / b;
}
template <class T> TILE_INLINE T rest(T a, T b) { return b == 0 || (b < 0 && b == T(-1)) ? 0 : a % b; }
template <class T> TILE_INLINE T floor_div(T a, T b) {
  return over(a, b) - (rest(a, b) != 0 && (a < 0) != (b < 0));
}
template <class T> TILE_INLINE T ceil_div(T a, T b) {
  return over(a, b) + (rest(a, b) != 0 && (a < 0) == (b < 0));
}
template <class T> TILE_INLINE T shift_left(T a, T b) {
  return uint64_t(b) < 8 * sizeof(T) ? T(uint64_t(a) << b) : 0;
}
template <class T> TILE_INLINE T shift_right(T a, T b) {
  return uint64_t(b) < 8 * sizeof(T) ? a >> b : a < 0 ? -1 : 0;
}
template <class T> TILE_INLINE T power(T a, T b) {
  T result = b >= 0 || a == 1 || a == -1;
  for (b = b < 0 ? b & 1 : b; b > 0; b >>= 1, a = times(a, a)) result = b & 1 ? times(result, a) : result;
  return result;
}

// The scalar unit computes in float, so 16-bit floats are held as floats and rounded after each op.
TILE_INLINE uint16_t f16_bits(float x) { return bits_as<uint16_t>(half(x)); }
TILE_INLINE float f16_value(uint16_t bits) { return float(bits_as<half>(bits)); }
TILE_INLINE uint16_t bf16_bits(float x) {
  const uint32_t bits = bits_as<uint32_t>(x);
  return x != x ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
TILE_INLINE float bf16_value(uint16_t bits) { return bits_as<float>(uint32_t(bits) << 16); }
TILE_INLINE float magnitude(float x) { return bits_as<float>(bits_as<uint32_t>(x) & 0x7FFFFFFF); }
TILE_INLINE float signed_as(float size, float x) {
  return bits_as<float>(bits_as<uint32_t>(magnitude(size)) | (bits_as<uint32_t>(x) & 0x80000000));
}
TILE_INLINE float round_to_zero(float x) {
  return magnitude(x) < 8388608.0f ? signed_as(float(int32_t(x)), x) : x;
}
TILE_INLINE float round_down(float x) { return round_to_zero(x) > x ? round_to_zero(x) - 1 : round_to_zero(x); }
TILE_INLINE float round_up(float x) { return -round_down(-x); }
TILE_INLINE float round_away(float x) {
  const float whole = round_to_zero(x);
  return magnitude(x - whole) >= 0.5f ? whole + signed_as(1, x) : whole;
}
TILE_INLINE float round_to_even(float x) {
  const float whole = round_to_zero(x);
  return magnitude(x - whole) == 0.5f && int32_t(whole) % 2 == 0 ? whole : round_away(x);
}
template <class T> TILE_INLINE T saturate(float x) {  // NaN gives 0
  const T high = T((uint64_t(1) << (8 * sizeof(T) - 1)) - 1), low = -high - 1;
  return x != x ? 0 : x >= -float(low) ? high : x <= float(low) ? low : T(x);
}
}  // namespace tile_ascend
#endif
#endif
