#include "format/recording/stack_sieve.h"

#include <sys/param.h>

/* Inlined once for each word size, so that the loads have a fixed width. */
__attribute__((always_inline)) static inline uint64_t
mark_of(const struct sieve *sieve, const uint8_t *words, size_t count, size_t word_size) {
    uint64_t mark = 0;
    while (count--) {
        uint64_t value = bytes_load(words + count * word_size, word_size);
        uint64_t inside = value_range_holds(sieve->stack, value);
#pragma GCC unroll SIEVE_CODE_RANGES
        for (size_t i = 0; i < SIEVE_CODE_RANGES; i++)
            inside |= value_range_holds(sieve->code[i], value & sieve->code_mask);
        mark = mark << 1 | inside;
    }
    return mark;
}

void sieve_mark_plainly(const struct sieve *sieve, const uint8_t *words, size_t count,
                        uint64_t *marks) {
    for (size_t at = 0; at < count; at += WORDS_PER_MARK) {
        size_t some = MIN(count - at, (size_t)WORDS_PER_MARK);
        *marks++ = sieve->word_size == 8 ? mark_of(sieve, words + at * 8, some, 8)
                                         : mark_of(sieve, words + at * 4, some, 4);
    }
}

#ifdef __x86_64__
#include <immintrin.h>

enum {
    LANES = 4,
    READ_AHEAD = 2048 /* bytes. Another CPU wrote the words, so they come from afar. */
};

/* AVX2 compares only signed numbers. Flipping the top bit of both sides makes up for that. */
__attribute__((target("avx2"))) static inline __m256i lanes_inside(struct value_range range,
                                                                   __m256i values) {
    const uint64_t top = UINT64_C(1) << 63;
    __m256i start = _mm256_set1_epi64x((long long)(range.start ^ top));
    __m256i size = _mm256_set1_epi64x((long long)(range.size ^ top));
    return _mm256_cmpgt_epi64(size, _mm256_sub_epi64(values, start));
}

/* For words of 8 bytes, in whole marks. */
__attribute__((target("avx2"))) static void mark_with_avx2(struct sieve sieve, const uint8_t *words,
                                                           size_t mark_count, uint64_t *marks) {
    __m256i code_mask = _mm256_set1_epi64x((long long)sieve.code_mask);
    for (size_t at = 0; at < mark_count; at++) {
        uint64_t mark = 0;
#pragma GCC unroll WORDS_PER_MARK
        for (unsigned bit = 0; bit < WORDS_PER_MARK; bit += LANES, words += sizeof(__m256i)) {
            __builtin_prefetch(words + READ_AHEAD);
            __m256i values = _mm256_loadu_si256((const void *)words);
            __m256i inside = lanes_inside(sieve.stack, values);
#pragma GCC unroll SIEVE_CODE_RANGES
            for (size_t i = 0; i < SIEVE_CODE_RANGES; i++)
                inside |= lanes_inside(sieve.code[i], values & code_mask);
            mark |= (uint64_t)_mm256_movemask_pd(_mm256_castsi256_pd(inside)) << bit;
        }
        marks[at] = mark;
    }
}
#endif

void sieve_mark(const struct sieve *sieve, const uint8_t *words, size_t count, uint64_t *marks) {
    size_t marked = 0;
#ifdef __x86_64__
    if (sieve->word_size == 8 && __builtin_cpu_supports("avx2")) {
        marked = count / WORDS_PER_MARK;
        mark_with_avx2(*sieve, words, marked, marks);
    }
#endif
    size_t done = marked * WORDS_PER_MARK;
    sieve_mark_plainly(sieve, words + done * sieve->word_size, count - done, marks + marked);
}
