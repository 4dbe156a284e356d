// Integer instructions in which each lane of the result depends on the same lane of the operands.
#include "vmm/engines/interp/vector/vector.h"

// `expression` gives a lane of the result from `a`, the destination's, and `b`, the source's.
// The compiler turns most of these loops back into one SSE2 instruction.
#define LANEWISE(name, member, expression) \
    INLINE union vector name##_lanes(const struct inputs *inputs) { \
        union vector result; \
        for (unsigned i = 0; i < XMM_BYTES / sizeof *result.member; i++) { \
            __attribute__((unused)) __auto_type a = inputs->first.member[i]; \
            __auto_type b = inputs->second.member[i]; \
            result.member[i] = (expression); \
        } \
        return result; \
    } \
    VECTOR_HANDLER(name, combine, name##_lanes, 0)

LANEWISE(pand, u32, (a & b))
LANEWISE(pandn, u32, (~a & b))
LANEWISE(por, u32, a | b)
LANEWISE(pxor, u32, a ^ b)

LANEWISE(paddb, u8, a + b)
LANEWISE(paddw, u16, a + b)
LANEWISE(paddd, u32, a + b)
LANEWISE(paddq, u64, a + b)
LANEWISE(psubb, u8, a - b)
LANEWISE(psubw, u16, a - b)
LANEWISE(psubd, u32, a - b)
LANEWISE(psubq, u64, a - b)

LANEWISE(paddsb, s8, clamp(a + b, INT8_MIN, INT8_MAX))
LANEWISE(paddsw, s16, clamp(a + b, INT16_MIN, INT16_MAX))
LANEWISE(paddusb, u8, clamp(a + b, 0, UINT8_MAX))
LANEWISE(paddusw, u16, clamp(a + b, 0, UINT16_MAX))
LANEWISE(psubsb, s8, clamp(a - b, INT8_MIN, INT8_MAX))
LANEWISE(psubsw, s16, clamp(a - b, INT16_MIN, INT16_MAX))
LANEWISE(psubusb, u8, a > b ? a - b : 0)
LANEWISE(psubusw, u16, a > b ? a - b : 0)
LANEWISE(pavgb, u8, (a + b + 1) >> 1)
LANEWISE(pavgw, u16, (a + b + 1) >> 1)

LANEWISE(pmullw, s16, (a * b))
LANEWISE(pmulld, u32, (a * b))
LANEWISE(pmulhw, s16, (a * b) >> 16)
LANEWISE(pmulhuw, u16, ((uint32_t)a * b) >> 16)
LANEWISE(pmulhrsw, s16, (a * b + 0x4000) >> 15)
LANEWISE(pmuludq, u64, (a & UINT32_MAX) * (b & UINT32_MAX))
LANEWISE(pmuldq, s64, sign_extend(a, 4) * sign_extend(b, 4))

LANEWISE(pcmpeqb, u8, a == b ? -1 : 0)
LANEWISE(pcmpeqw, u16, a == b ? -1 : 0)
LANEWISE(pcmpeqd, u32, a == b ? -1 : 0)
LANEWISE(pcmpeqq, u64, a == b ? -1 : 0)
LANEWISE(pcmpgtb, s8, a > b ? -1 : 0)
LANEWISE(pcmpgtw, s16, a > b ? -1 : 0)
LANEWISE(pcmpgtd, s32, a > b ? -1 : 0)
LANEWISE(pcmpgtq, s64, a > b ? -1 : 0)

LANEWISE(pminub, u8, a < b ? a : b)
LANEWISE(pminuw, u16, a < b ? a : b)
LANEWISE(pminud, u32, a < b ? a : b)
LANEWISE(pminsb, s8, a < b ? a : b)
LANEWISE(pminsw, s16, a < b ? a : b)
LANEWISE(pminsd, s32, a < b ? a : b)
LANEWISE(pmaxub, u8, a > b ? a : b)
LANEWISE(pmaxuw, u16, a > b ? a : b)
LANEWISE(pmaxud, u32, a > b ? a : b)
LANEWISE(pmaxsb, s8, a > b ? a : b)
LANEWISE(pmaxsw, s16, a > b ? a : b)
LANEWISE(pmaxsd, s32, a > b ? a : b)

LANEWISE(pabsb, s8, b < 0 ? -b : b)
LANEWISE(pabsw, s16, b < 0 ? -b : b)
LANEWISE(pabsd, s32, b < 0 ? -(int64_t)b : b)
LANEWISE(psignb, s8, b < 0 ? -a : b ? a : 0)
LANEWISE(psignw, s16, b < 0 ? -a : b ? a : 0)
LANEWISE(psignd, s32, b < 0 ? -(int64_t)a : b ? a : 0)

LANEWISE(vpsllvd, u32, b < 32 ? a << b : 0)
LANEWISE(vpsllvq, u64, b < 64 ? a << b : 0)
LANEWISE(vpsrlvd, u32, b < 32 ? a >> b : 0)
LANEWISE(vpsrlvq, u64, b < 64 ? a >> b : 0)
LANEWISE(vpsravd, s32, a >> min64((uint32_t)b, 31))

const struct vector_entry vector_lanes[] = {
    {ZYDIS_MNEMONIC_VPSLLVD, vpsllvd},
    {ZYDIS_MNEMONIC_VPSLLVQ, vpsllvq},
    {ZYDIS_MNEMONIC_VPSRLVD, vpsrlvd},
    {ZYDIS_MNEMONIC_VPSRLVQ, vpsrlvq},
    {ZYDIS_MNEMONIC_VPSRAVD, vpsravd},
    {ZYDIS_MNEMONIC_PAND, pand},
    {ZYDIS_MNEMONIC_PANDN, pandn},
    {ZYDIS_MNEMONIC_POR, por},
    {ZYDIS_MNEMONIC_PXOR, pxor},
    {ZYDIS_MNEMONIC_PADDB, paddb},
    {ZYDIS_MNEMONIC_PADDW, paddw},
    {ZYDIS_MNEMONIC_PADDD, paddd},
    {ZYDIS_MNEMONIC_PADDQ, paddq},
    {ZYDIS_MNEMONIC_PSUBB, psubb},
    {ZYDIS_MNEMONIC_PSUBW, psubw},
    {ZYDIS_MNEMONIC_PSUBD, psubd},
    {ZYDIS_MNEMONIC_PSUBQ, psubq},
    {ZYDIS_MNEMONIC_PADDSB, paddsb},
    {ZYDIS_MNEMONIC_PADDSW, paddsw},
    {ZYDIS_MNEMONIC_PADDUSB, paddusb},
    {ZYDIS_MNEMONIC_PADDUSW, paddusw},
    {ZYDIS_MNEMONIC_PSUBSB, psubsb},
    {ZYDIS_MNEMONIC_PSUBSW, psubsw},
    {ZYDIS_MNEMONIC_PSUBUSB, psubusb},
    {ZYDIS_MNEMONIC_PSUBUSW, psubusw},
    {ZYDIS_MNEMONIC_PAVGB, pavgb},
    {ZYDIS_MNEMONIC_PAVGW, pavgw},
    {ZYDIS_MNEMONIC_PMULLW, pmullw},
    {ZYDIS_MNEMONIC_PMULLD, pmulld},
    {ZYDIS_MNEMONIC_PMULHW, pmulhw},
    {ZYDIS_MNEMONIC_PMULHUW, pmulhuw},
    {ZYDIS_MNEMONIC_PMULHRSW, pmulhrsw},
    {ZYDIS_MNEMONIC_PMULUDQ, pmuludq},
    {ZYDIS_MNEMONIC_PMULDQ, pmuldq},
    {ZYDIS_MNEMONIC_PCMPEQB, pcmpeqb},
    {ZYDIS_MNEMONIC_PCMPEQW, pcmpeqw},
    {ZYDIS_MNEMONIC_PCMPEQD, pcmpeqd},
    {ZYDIS_MNEMONIC_PCMPEQQ, pcmpeqq},
    {ZYDIS_MNEMONIC_PCMPGTB, pcmpgtb},
    {ZYDIS_MNEMONIC_PCMPGTW, pcmpgtw},
    {ZYDIS_MNEMONIC_PCMPGTD, pcmpgtd},
    {ZYDIS_MNEMONIC_PCMPGTQ, pcmpgtq},
    {ZYDIS_MNEMONIC_PMINUB, pminub},
    {ZYDIS_MNEMONIC_PMINUW, pminuw},
    {ZYDIS_MNEMONIC_PMINUD, pminud},
    {ZYDIS_MNEMONIC_PMINSB, pminsb},
    {ZYDIS_MNEMONIC_PMINSW, pminsw},
    {ZYDIS_MNEMONIC_PMINSD, pminsd},
    {ZYDIS_MNEMONIC_PMAXUB, pmaxub},
    {ZYDIS_MNEMONIC_PMAXUW, pmaxuw},
    {ZYDIS_MNEMONIC_PMAXUD, pmaxud},
    {ZYDIS_MNEMONIC_PMAXSB, pmaxsb},
    {ZYDIS_MNEMONIC_PMAXSW, pmaxsw},
    {ZYDIS_MNEMONIC_PMAXSD, pmaxsd},
    {ZYDIS_MNEMONIC_PABSB, pabsb},
    {ZYDIS_MNEMONIC_PABSW, pabsw},
    {ZYDIS_MNEMONIC_PABSD, pabsd},
    {ZYDIS_MNEMONIC_PSIGNB, psignb},
    {ZYDIS_MNEMONIC_PSIGNW, psignw},
    {ZYDIS_MNEMONIC_PSIGND, psignd},
    {ZYDIS_MNEMONIC_ANDPS, pand},
    {ZYDIS_MNEMONIC_ANDPD, pand},
    {ZYDIS_MNEMONIC_ANDNPS, pandn},
    {ZYDIS_MNEMONIC_ANDNPD, pandn},
    {ZYDIS_MNEMONIC_ORPS, por},
    {ZYDIS_MNEMONIC_ORPD, por},
    {ZYDIS_MNEMONIC_XORPS, pxor},
    {ZYDIS_MNEMONIC_XORPD, pxor},
    {0},
};
