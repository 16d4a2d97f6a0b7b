//! The time to lift a long PTX kernel, at two lengths, which show how it grows.

use std::fmt::Write;

use super::measure::{host_ms, random, verify};
use super::{Row, Timing};
use crate::device::Device;
use crate::error::Result;
use crate::shader::Translator;

const STAGE_INSTRUCTIONS: usize = 20;
const ROUNDS: usize = 3;

pub(super) fn rows() -> Vec<Row> {
    let row = |length| Row {
        applies: |info| info.id.backend() == crate::Backend::Cpu,
        ..Row::new(format!("lift/{length}"), move |gpu| lift(gpu, length))
    };
    Vec::from([5_000, 50_000].map(row))
}

/// Each stage has a loop, a branch, arithmetic, and accesses that need their checks.
fn long_kernel(stages: usize) -> String {
    let count = 10 * stages;
    let mut ptx = format!(
        ".version 7.0\n.target sm_75\n.address_size 64\n.entry k(.param .u64 data) .reqntid 1 {{
        .reg .b32 %r<{count}>, %sum; .reg .b64 %a<{count}>, %data; .reg .pred %p<{count}>;
        ld.param.u64 %data, [data]; mov.u32 %sum, 0;\n"
    );
    for stage in 0..stages {
        let _ = writeln!(
            ptx,
            "mov.u32 %r{stage}0, 0;
            AGAIN{stage}: add.s32 %r{stage}1, %r{stage}0, {stage};
            mul.wide.u32 %a{stage}0, %r{stage}1, 4; add.s64 %a{stage}1, %data, %a{stage}0;
            ld.global.u32 %r{stage}2, [%a{stage}1+4]; and.b32 %r{stage}3, %r{stage}2, 1;
            setp.eq.u32 %p{stage}0, %r{stage}3, 0; @%p{stage}0 bra EVEN{stage};
            shr.u32 %r{stage}4, %r{stage}2, 3; xor.b32 %r{stage}5, %r{stage}4, %sum;
            mad.lo.s32 %sum, %r{stage}5, 5, 1; bra NEXT{stage};
            EVEN{stage}: popc.b32 %r{stage}6, %r{stage}2; shl.b32 %r{stage}7, %r{stage}6, 2;
            max.u32 %r{stage}8, %r{stage}7, 64; add.s32 %sum, %sum, %r{stage}8;
            NEXT{stage}: st.global.u32 [%data], %sum; add.s32 %r{stage}0, %r{stage}0, 1;
            setp.lt.u32 %p{stage}1, %r{stage}0, {ROUNDS}; @%p{stage}1 bra AGAIN{stage};"
        );
    }
    ptx + "ret; }"
}

fn lift(gpu: &Device, instructions: usize) -> Result<Timing> {
    let stages = instructions / STAGE_INSTRUCTIONS;
    let ptx = long_kernel(stages);
    // The interface is known only once all of the IR is written.
    let ms = host_ms(gpu, 1, 5, |_| Translator::new(&ptx).interface().map(drop))?;

    let values = random(stages + ROUNDS, 1, |bits| bits as u32);
    let (mut data, kernel) = (gpu.upload(&values)?, gpu.kernel(&ptx, "k")?);
    kernel.call().bind_mut("0", &mut data).threads(1).launch()?;
    let read = values[1..].windows(ROUNDS).flatten();
    let sum = read.fold(0u32, |sum, value| match value & 1 {
        0 => sum.wrapping_add((4 * value.count_ones()).max(64)),
        _ => (value >> 3 ^ sum).wrapping_mul(5).wrapping_add(1),
    });
    verify(
        data.download()?[0] == sum,
        "the long kernel's sum differs from the host's",
    )?;
    Ok(Timing::ms(ms))
}
