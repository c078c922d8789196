// Stands in for PTO on a host. It has the instructions that the route prints, with the traps of A2:
// L0 is packed, moves write whole blocks, scratch is overwritten, and types and sizes have limits.
#pragma once
#include "../cores.h"

#define AICORE
inline void set_mask_norm() {}
inline void set_vector_mask(int64_t, int64_t) {}
inline void set_atomic_none() {}

namespace pto {
enum class TileType { Vec, Mat, Left, Right, Acc };  // in the order of `Core::memory`
enum class BLayout { RowMajor, ColMajor };
enum class SLayout { NoneBox, RowMajor, ColMajor };
enum class CmpMode { EQ, NE, LT, LE, GT, GE };
enum class RoundMode { CAST_NONE, CAST_RINT, CAST_ROUND, CAST_FLOOR, CAST_CEIL, CAST_TRUNC, CAST_ODD };
enum class SaturationMode { ON };
enum class AtomicType { AtomicNone, AtomicAdd };
enum class ReluPreMode { NoRelu, NormalRelu };

struct int4b_t { uint8_t pair; };

template <class T, class... Ts> constexpr bool one_of = (std::is_same_v<T, Ts> || ...);
template <class T> constexpr bool is_float = one_of<T, float, half, bfloat16_t>;
constexpr int up(int size, int unit) { return (size + unit - 1) / unit * unit; }

template <class T> long double wide(T x) {
  if constexpr (one_of<T, bfloat16_t>) {
    const uint32_t bits = uint32_t(x.bits) << 16;
    float value;
    return *(float *)memcpy(&value, &bits, 4);
  } else return one_of<T, half> ? (long double)float(x) : (long double)x;
}
inline long double whole(long double x, RoundMode mode) {
  using M = RoundMode;
  return mode == M::CAST_ROUND ? roundl(x) : mode == M::CAST_FLOOR ? floorl(x)
       : mode == M::CAST_CEIL ? ceill(x) : mode == M::CAST_TRUNC ? truncl(x)
       : mode == M::CAST_ODD && x != truncl(x) ? 2 * floorl(x / 2) + 1 : rintl(x);
}
template <class T> T narrow(long double x, RoundMode mode = RoundMode::CAST_RINT) {
  if constexpr (is_float<T>) {
    const int digits = one_of<T, float> ? 24 : one_of<T, half> ? 11 : 8;
    const int last = std::max(ilogbl(x), one_of<T, half> ? -14 : -126) - digits + 1;
    float value = std::isfinite(x) && x != 0 ? ldexpl(whole(ldexpl(x, -last), mode), last) : x;
    const bool inwards = fabsl(whole(copysignl(1.75, x), mode)) == 1;
    if (one_of<T, half> && inwards && std::isfinite(x)) value = std::clamp(value, -65504.0f, 65504.0f);
    uint32_t bits;
    memcpy(&bits, &value, 4);
    if constexpr (one_of<T, bfloat16_t>) return T{uint16_t(bits >> 16)};
    else return T(value);
  } else {
    using Limits = std::numeric_limits<T>;
    return x != x ? 0 : T(std::clamp<long double>(whole(x, mode), Limits::min(), Limits::max()));
  }
}

template <TileType Space, class T, int R, int C, BLayout Outer, int, int, SLayout Inner = SLayout::NoneBox, int = 512>
struct Tile {
  using DType = T;
  static constexpr TileType Loc = Space;
  static constexpr int Rows = R, Cols = C, Block = 32 / sizeof(T);
  static constexpr bool by_rows = Outer == BLayout::RowMajor;
  static_assert(Space != TileType::Vec || (by_rows ? C : R) % Block == 0);
  int rows, columns;
  int64_t address = -1;
  bool k_by_16 = false;

  Tile(int64_t rows, int64_t columns) : rows(rows), columns(columns) {
    REQUIRE(rows > 0 && rows <= R && columns > 0 && columns <= C * (1 + (one_of<T, int4b_t>)));
  }
  void SetValidRow(int count) { rows = count; }
  void SetKAligned(bool on) { k_by_16 = on; }
  T GetValue(int offset) { return element(offset); }
  void SetValue(int offset, T value) { element(offset) = value; }
  T &element(int64_t offset) {
    const int64_t at = address + offset * sizeof(T);
    REQUIRE(address >= 0 && at + int64_t(sizeof(T)) <= CAPACITY[int(Space)]);
    return *(T *)(core.memory[int(Space)] + at);
  }
  T &operator()(int r, int c) {
    if (Space == TileType::Vec) return element(by_rows ? r * C + c : c * R + r);
    if (Space == TileType::Acc) return element((c / 16 * (Inner == SLayout::NoneBox ? up(rows, 16) : R) + r) * 16 + c % 16);
    if (Space == TileType::Left)
      return element((r / 16 * up(columns, k_by_16 ? 16 : Block) + c / Block * Block) * 16 + r % 16 * Block + c % Block);
    if (Space == TileType::Right) return element((r / Block * up(columns, 16) + c) * Block + r % Block);
    return element(by_rows ? (r / Block * C + c) * Block + r % Block : (c / Block * R + r) * Block + c % Block);
  }
};
template <class T, int R, int C, int, int> using TileLeftCompact = Tile<TileType::Left, T, R, C, BLayout::RowMajor, -1, -1>;
template <class T, int R, int C, int, int> using TileRightCompact = Tile<TileType::Right, T, R, C, BLayout::RowMajor, -1, -1>;
template <class T, int R, int C, int, int> using TileAccCompact = Tile<TileType::Acc, T, R, C, BLayout::ColMajor, -1, -1>;
template <class T, int R, int C, int, int> using TileAcc = Tile<TileType::Acc, T, R, C, BLayout::ColMajor, -1, -1, SLayout::RowMajor>;

template <int...> struct Shape { int64_t rows, columns; Shape(int64_t r, int64_t c) : rows(r), columns(c) {} };
template <int...> struct Stride { int64_t rows; explicit Stride(int64_t r) : rows(r) {} };
template <class T, class Sizes, class Steps> struct GlobalTensor {
  T *start; Sizes shape; Steps stride;
  GlobalTensor(T *start, Sizes shape, Steps stride) : start(start), shape(shape), stride(stride) {}
  T &operator()(int r, int c) { return start[r * stride.rows + c]; }
};

#define EACH(tile) for (int r = 0; r < tile.rows; ++r) for (int c = 0; c < tile.columns; ++c)
#define EACH_BLOCK(tile) for (int r = 0; r < tile.rows; ++r) for (int c = 0; c < up(tile.columns, tile.Block); ++c)
#define TYPE(Tile) typename Tile::DType
#define NUMBERS(Tile) static_assert(one_of<TYPE(Tile), float, half, int32_t, int16_t>)
template <class T> T junk() { T value; return *(T *)memset(&value, 0xFF, sizeof value); }
template <class S> void spoil(S &scratch) { EACH(scratch) scratch(r, c) = junk<TYPE(S)>(); }

template <class D> void TASSIGN(D &tile, int64_t address) {
  REQUIRE(address % (D::Loc == TileType::Vec || D::Loc == TileType::Mat ? 32 : 512) == 0);
  tile.address = address;
}
template <class D, class G> void check_transfer(D &tile, G &global) {
  static_assert(D::Loc != TileType::Vec || D::Rows < 4096);
  REQUIRE(global.shape.rows == tile.rows && global.shape.columns == tile.columns);
  REQUIRE(global.stride.rows >= tile.columns && (D::Loc != TileType::Mat || global.stride.rows < 65536));
}
template <class D, class G> void TLOAD(D &dst, G &src) {
  check_transfer(dst, src);
  EACH_BLOCK(dst) dst(r, c) = c < dst.columns ? src(r, c) : junk<TYPE(D)>();
}
template <class S, class G, AtomicType Atomic = AtomicType::AtomicNone, ReluPreMode Relu = ReluPreMode::NoRelu>
void TSTORE(G &dst, S &src) {
  using T = std::remove_pointer_t<decltype(dst.start)>;
  check_transfer(src, dst);
  EACH(src) {
    T value, old = dst(r, c);
    if constexpr (S::Loc == TileType::Vec) value = src(r, c);
    else value = narrow<T>(Relu == ReluPreMode::NormalRelu && src(r, c) < 0 ? 0 : wide(src(r, c)));
    if (Atomic == AtomicType::AtomicNone) { dst(r, c) = value; continue; }
    for (T sum;;) {
      if constexpr (is_float<T>) sum = narrow<T>(wide(old) + wide(value)); else sum = T(int64_t(old) + value);
      if (__atomic_compare_exchange(&dst(r, c), &old, &sum, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) break;
    }
  }
}
template <class D, class S> void TEXTRACT(D &dst, S &src, int row, int column) {
  constexpr bool transposes = (D::Loc == TileType::Left) == S::by_rows;
  constexpr int side = std::max(16, S::Block);
  static_assert(!transposes || (S::Rows % side == 0 && S::Cols % side == 0 && D::Rows % side == 0 && D::Cols % side == 0));
  EACH(dst) dst(r, c) = src(row + r, column + c);
}
template <class C, class A, class B> void multiply(C &total, A &a, B &b, bool fresh) {
  using Sum = std::conditional_t<is_float<TYPE(C)>, double, int64_t>;
  REQUIRE(a.rows == total.rows && a.columns == b.rows && b.columns == total.columns && a.columns < 4096);
  EACH(total) {
    Sum sum = fresh ? 0 : total(r, c);
    for (int k = 0; k < a.columns; ++k) sum += Sum(wide(a(r, k))) * Sum(wide(b(k, c)));
    total(r, c) = sum;
  }
}
template <class C, class A, class B> void TMATMUL(C &c, A &a, B &b) { multiply(c, a, b, true); }
template <class C, class A, class B> void TMATMUL_ACC(C &c, C &, A &a, B &b) { multiply(c, a, b, false); }

template <class D> void TMOV(D &dst, D &src) { EACH_BLOCK(dst) dst(r, c) = src(r, c); }
template <class D, class S> void TCOLEXPAND(D &dst, S &src) { EACH_BLOCK(dst) dst(r, c) = src(0, c); }
template <class D> void TEXPANDS(D &dst, TYPE(D) value) {
  static_assert(sizeof value <= 4);
  EACH(dst) dst(r, c) = value;
}
template <class D, class S> void TCVT(D &dst, S &src, RoundMode mode, SaturationMode = SaturationMode::ON) {
  if constexpr (one_of<int4b_t, TYPE(D), TYPE(S)>) REQUIRE(dst.columns <= 128);
  if constexpr (one_of<int4b_t, TYPE(S)>) {
    EACH(dst) dst(r, c) = int8_t(src(r, c / 2).pair << (c % 2 ? 0 : 4)) >> 4;
  } else if constexpr (one_of<int4b_t, TYPE(D)>) {
    EACH(dst) {
      const int nibble = std::clamp<int>(narrow<int8_t>(wide(src(r, c)), mode), -8, 7) & 15;
      dst(r, c / 2).pair = c % 2 ? dst(r, c / 2).pair | nibble << 4 : nibble;
    }
  } else EACH(dst) dst(r, c) = narrow<TYPE(D)>(one_of<TYPE(D), TYPE(S)> ? whole(wide(src(r, c)), mode) : wide(src(r, c)), mode);
}

// Floats are computed in float32, and integers wrap.
template <class T> using Working = std::conditional_t<is_float<T>, float, int64_t>;
#define BINARY(NAME, result) \
  template <class T> T NAME(T left, T right) { const Working<T> x = left, y = right; return T(result); } \
  template <class D, class A, class B> void T##NAME(D &dst, A &a, B &b) { \
    NUMBERS(D); EACH(dst) dst(r, c) = NAME(a(r, c), b(r, c)); } \
  template <class D, class A> void T##NAME##S(D &dst, A &a, TYPE(D) b) { \
    NUMBERS(D); EACH(dst) dst(r, c) = NAME(a(r, c), b); } \
  template <class D, class A, class B> void TCOLEXPAND##NAME(D &dst, A &a, B &b) { \
    NUMBERS(D); EACH(dst) dst(r, c) = NAME(a(r, c), b(0, c)); } \
  template <class D, class A, class B, class S> void TROWEXPAND##NAME(D &dst, A &a, B &b, S &scratch) { \
    NUMBERS(D); static_assert(!B::by_rows); REQUIRE(S::Rows >= std::min(up(dst.rows, 8), 256)); \
    spoil(scratch); EACH(dst) dst(r, c) = NAME(a(r, c), b(r, 0)); }
BINARY(ADD, x + y) BINARY(SUB, x - y) BINARY(MUL, x * y) BINARY(DIV, x / y)
BINARY(MAX, x > y || x != x ? x : y) BINARY(MIN, x < y || x != x ? x : y)
BINARY(SHL, uint64_t(x) << y) BINARY(SHR, x >> y)

#define UNARY(NAME, result) template <class D, class S> void NAME(D &dst, S &src) { \
  static_assert(one_of<TYPE(D), float, half>); EACH(dst) { const float x = src(r, c); dst(r, c) = result; } }
UNARY(TEXP, expf(x)) UNARY(TLOG, logf(x)) UNARY(TSQRT, sqrtf(x)) UNARY(TABS, fabsf(x)) UNARY(TRELU, x < 0 ? 0 : x)

#define WORDS(Tile) static_assert(one_of<TYPE(Tile), uint16_t>)
template <class D, class A, class B> void TAND(D &dst, A &a, B &b) { WORDS(D); EACH(dst) dst(r, c) = a(r, c) & b(r, c); }
template <class D, class A, class B> void TOR(D &dst, A &a, B &b) { WORDS(D); EACH(dst) dst(r, c) = a(r, c) | b(r, c); }
template <class D, class A> void TNOT(D &dst, A &a) { WORDS(D); EACH(dst) dst(r, c) = ~a(r, c); }

template <class D, class A, class Other> void compare(D &dst, A &a, CmpMode mode, Other other) {
  static_assert(one_of<TYPE(A), float, half, int32_t>);
  REQUIRE(is_float<TYPE(A)> || mode == CmpMode::EQ || mode == CmpMode::NE);
  EACH_BLOCK(dst) dst(r, c) = 0xFF;
  EACH(a) {
    const auto x = wide(a(r, c)), y = wide(other(r, c));
    const bool outcomes[] = {x == y, x != y, x < y, x <= y, x > y, x >= y};
    dst(r, c / 8) &= ~(!outcomes[int(mode)] << c % 8);
  }
}
template <class D, class A, class B> void TCMP(D &dst, A &a, B &b, CmpMode mode) { compare(dst, a, mode, b); }
template <class D, class A> void TCMPS(D &dst, A &a, TYPE(A) b, CmpMode mode) {
  compare(dst, a, mode, [&](int, int) { return b; });
}
template <class D, class M, class S> void TSEL(D &dst, M &mask, D &a, D &b, S &scratch) {
  static_assert(sizeof(TYPE(D)) == 2 || sizeof(TYPE(D)) == 4);
  spoil(scratch);
  EACH(dst) dst(r, c) = mask(r, c / 8) >> c % 8 & 1 ? a(r, c) : b(r, c);
}

#define REDUCTION(NAME, combine) \
  template <class D, class A, class S> void TROW##NAME(D &dst, A &src, S &scratch) { \
    NUMBERS(D); spoil(scratch); \
    if (is_float<TYPE(D)>) REQUIRE(src.columns <= 8 * A::Block || (S::Rows >= src.rows && S::Cols >= 8 * A::Block)); \
    else set_flag(PIPE_V, PIPE_S, EVENT_ID0), wait_flag(PIPE_V, PIPE_S, EVENT_ID0), \
         set_flag(PIPE_S, PIPE_V, EVENT_ID0), wait_flag(PIPE_S, PIPE_V, EVENT_ID0); \
    EACH(src) dst(r, 0) = c ? combine(dst(r, 0), src(r, c)) : src(r, 0); } \
  template <class D, class A> void TCOL##NAME(D &dst, A &src) { \
    NUMBERS(D); EACH_BLOCK(src) dst(0, c) = r ? combine(dst(0, c), src(r, c)) : src(0, c); }
REDUCTION(SUM, ADD) REDUCTION(MAX, MAX) REDUCTION(MIN, MIN)
}  // namespace pto
