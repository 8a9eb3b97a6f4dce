//! Copies in stream order. A GPU's engines reach no pageable memory, so that goes through a buffer.

use offsim_gpu::hsa::*;
use offsim_runtime::device::{Result, Rows};

use super::Agent;
use super::stream::Chain;
use crate::backend::{Memory, Place, copy_on_host, row_starts};

const STAGING_BYTES: usize = 4 << 20;
/// What a rectangle's starts and pitches must be multiples of.
const WORD: usize = size_of::<u32>();

impl Agent {
    /// # Safety
    /// As for [`Backend::copy`](crate::backend::Backend::copy).
    pub(super) unsafe fn transfer(
        &self,
        chain: &mut Chain,
        from: Place,
        to: Place,
        rows: Rows,
    ) -> Result<()> {
        if from.memory != Memory::Pageable && to.memory != Memory::Pageable {
            // SAFETY: as this method requires.
            return unsafe { self.queue_rows(chain, from, to, rows) };
        }
        // Earlier work may write the pageable end, or read it.
        chain.finish()?;
        let width = rows.width.min(STAGING_BYTES);
        let pitch = width.next_multiple_of(WORD);
        let count = rows.count.min(STAGING_BYTES / pitch);
        let buffer = self.staging.take(pitch * count)?;
        let between = Place { address: buffer.address, memory: Memory::Shared };
        let pieces = (0..rows.count)
            .step_by(count)
            .flat_map(|row| (0..rows.width).step_by(width).map(move |column| (row, column)));
        for (row, column) in pieces {
            let piece = Rows {
                width: width.min(rows.width - column),
                count: count.min(rows.count - row),
                ..rows
            };
            let (from, to) = (
                from.advanced(row * rows.source_pitch + column),
                to.advanced(row * rows.destination_pitch + column),
            );
            let legs = [
                (from, between, Rows { destination_pitch: pitch, ..piece }),
                (between, to, Rows { source_pitch: pitch, ..piece }),
            ];
            for (from, to, rows) in legs {
                // SAFETY: each piece lies in the caller's rows, and fits in the buffer, which outlives the wait.
                unsafe {
                    match [from.memory, to.memory].contains(&Memory::Pageable) {
                        true => copy_on_host(from, to, rows),
                        false => self.queue_rows(chain, from, to, rows).and(chain.finish())?,
                    }
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// This GPU reaches both ends, until the copy is done.
    unsafe fn queue_rows(
        &self,
        chain: &mut Chain,
        from: Place,
        to: Place,
        rows: Rows,
    ) -> Result<()> {
        // SAFETY: as this method requires.
        if rows.count > 1 && unsafe { self.queue_rectangle(chain, from, to, rows) } {
            return Ok(());
        }
        let (hsa, agent) = (self.hsa, self.handle);
        row_starts(from, to, rows).try_for_each(|(from, to)| {
            // SAFETY: as this method requires, and the chain keeps the signals.
            chain.push(None, |after, done| unsafe {
                hsa.check((hsa.0.hsa_amd_memory_async_copy)(
                    to,
                    agent,
                    from,
                    agent,
                    rows.width,
                    after.len() as u32,
                    list(after),
                    done,
                ))
            })
        })
    }

    /// Says whether the GPU has taken it. Some have no engine for it, and each has limits of its own.
    ///
    /// # Safety
    /// As for [`Agent::queue_rows`].
    unsafe fn queue_rectangle(
        &self,
        chain: &mut Chain,
        from: Place,
        to: Place,
        rows: Rows,
    ) -> bool {
        let direction = match (from.memory, to.memory) {
            (Memory::Device, Memory::Device) => hsaDeviceToDevice,
            (Memory::Device, _) => hsaDeviceToHost,
            (_, Memory::Device) => hsaHostToDevice,
            _ => return false,
        };
        let is_aligned = [from.address, to.address, rows.source_pitch, rows.destination_pitch]
            .iter()
            .all(|it| it.is_multiple_of(WORD));
        let (true, Ok(x), Ok(y)) = (is_aligned, rows.width.try_into(), rows.count.try_into())
        else {
            return false;
        };
        let pitched = |place: Place, pitch| PitchedPointer { base: place.address, pitch, slice: 0 };
        let (from, to) = (pitched(from, rows.source_pitch), pitched(to, rows.destination_pitch));
        let (hsa, origin, range) = (self.hsa, Dim3::default(), Dim3 { x, y, z: 1 });
        // SAFETY: as this method requires, and the chain keeps the signals.
        let queued = chain.push(None, |after, done| unsafe {
            let copy = hsa.0.hsa_amd_memory_async_copy_rect;
            hsa.check(copy(
                &to,
                &origin,
                &from,
                &origin,
                &range,
                self.handle,
                direction,
                after.len() as u32,
                list(after),
                done,
            ))
        });
        queued.is_ok()
    }
}

/// ROCr refuses an empty list that is not null.
fn list(signals: &[Handle]) -> *const Handle {
    if signals.is_empty() { std::ptr::null() } else { signals.as_ptr() }
}
