//! The scenarios that try a fill at every alignment, with every length up to several words.

use offsim_reference::{Buffer, Device, Op, Pool, Scenario, Setup, Side, Stream, Transfer};

const ALIGNMENTS: u64 = 8;
const LONGEST: usize = 20;
const SIZE: usize = 32;

/// One for each alignment, plain and then queued.
pub fn scenario(number: u64) -> Option<Scenario> {
    let stream = match number / ALIGNMENTS {
        0 => None,
        1 => Some(Stream(0)),
        _ => return None,
    };
    let (buffer, device) = (Buffer(0), Device(0));
    let to = buffer.at((number % ALIGNMENTS) as usize).seen_from(Side::Device(device));
    let mut ops = vec![Op::Allocate { buffer, size: SIZE, pool: Pool::Device(device) }];
    ops.extend(stream.map(|stream| Op::Open(stream, device)));
    for len in 0..=LONGEST {
        ops.push(Op::Write { to: buffer.at(0), len: SIZE, first: 0 });
        ops.push(Op::Transfer(Transfer::Fill { to, len, value: 0x180 + len as i32 }, stream));
        ops.extend(stream.map(Op::Wait));
    }
    Some(Scenario { setup: Setup { devices: 1, ..Setup::default() }, ops })
}
