//! A scenario's copies and fills: by the runtime's routines, or by the parts that those are made
//! of if they are queued.

use offsim_reference::{self as scenario, Answer, Side, Transfer};
use offsim_runtime::device::{Route, Rows};
use offsim_runtime::fill::queue_fill;
use offsim_runtime::rect::{Pair, Placement, Rect, RectPlan};
use offsim_runtime::{DeviceAddr, HostAddr};

use super::Session;
use super::session::{SITE, failure, pointer};
use crate::subject::addresses::columns;
use crate::subject::{Addresses, Attempt};

fn device_of(side: Side) -> scenario::Device {
    let Side::Device(device) = side else { unreachable!("the model allows it only on a device") };
    device
}

impl Session {
    /// # Safety
    /// The model allows it.
    pub(super) unsafe fn transfer(
        &self,
        transfer: &Transfer,
        stream: Option<scenario::Stream>,
    ) -> Attempt {
        let target = self.address(transfer.destination().spot)?;
        // SAFETY: as this method requires.
        unsafe {
            match (transfer, stream) {
                (&Transfer::Words { to, len, word }, _) => {
                    return self.on_stream(device_of(to.side), stream, |device, stream| {
                        device.fill_words(stream, DeviceAddr(target), word, len / size_of::<u32>())
                    });
                }
                (&Transfer::Fill { to, len, value }, Some(_)) => {
                    return self.on_stream(device_of(to.side), stream, |device, stream| {
                        queue_fill(device, stream, DeviceAddr(target).span(len), value as u8)
                    });
                }
                (&Transfer::Fill { to, len, value }, None) => {
                    self.runtime.fill(pointer(to.side, target), value as u8, len, SITE)
                }
                (Transfer::Copy { len: 0, .. }, Some(_)) => Ok(()),
                (&Transfer::Copy { from, to, len }, Some(_)) => {
                    return self.queue_sheets(
                        from,
                        to,
                        stream,
                        Rows::single(len),
                        [Pair::default()],
                    );
                }
                (&Transfer::Copy { from, to, len }, None) => {
                    let ((from_base, source), (to_base, destination)) =
                        (self.base_and_offset(from)?, self.base_and_offset(to)?);
                    let (from, to) = (pointer(from.side, from_base), pointer(to.side, to_base));
                    self.runtime.copy(from, to, Pair { source, destination }, len, SITE)
                }
                (&Transfer::Rect { from, to, element, ref axes }, _) => {
                    let [volume, from_offsets, from_dimensions, to_offsets, to_dimensions] =
                        &columns(axes);
                    let source = Placement { offsets: from_offsets, dimensions: from_dimensions };
                    let destination = Placement { offsets: to_offsets, dimensions: to_dimensions };
                    let rect = Rect { element_size: element, volume, source, destination };
                    if stream.is_some() {
                        let Some(plan) = RectPlan::new(&rect).map_err(failure)? else {
                            return Ok(Answer::Done);
                        };
                        let sheets = plan.sheets().map(|sheet| Pair {
                            source: plan.first.source + sheet.source,
                            destination: plan.first.destination + sheet.destination,
                        });
                        return self.queue_sheets(from, to, stream, plan.rows, sheets);
                    }
                    self.runtime.copy_rect(
                        pointer(from.side, self.address(from.spot)?),
                        pointer(to.side, target),
                        &rect,
                        SITE,
                    )
                }
            }
            .map_or_else(|error| Err(failure(error)), |()| Ok(Answer::Done))
        }
    }

    unsafe fn queue_sheets(
        &self,
        from: scenario::Pointer,
        to: scenario::Pointer,
        stream: Option<scenario::Stream>,
        rows: Rows,
        sheets: impl IntoIterator<Item = Pair>,
    ) -> Attempt {
        let (source, target) = (self.address(from.spot)?, self.address(to.spot)?);
        let (side, route) = match (from.side, to.side) {
            (Side::Host, side) => {
                (side, Route::Upload { from: HostAddr(source), to: DeviceAddr(target) })
            }
            (side, Side::Host) => {
                (side, Route::Download { from: DeviceAddr(source), to: HostAddr(target) })
            }
            (side, _) => (side, Route::Within { from: DeviceAddr(source), to: DeviceAddr(target) }),
        };
        self.on_stream(device_of(side), stream, |device, stream| {
            sheets.into_iter().try_for_each(|sheet| {
                let route = route.advanced(sheet.source, sheet.destination);
                // SAFETY: the model has checked the ranges, and lets nothing race with queued work.
                unsafe {
                    match rows.count {
                        1 => device.copy(stream, route, rows.width),
                        _ => device.copy_rows(stream, route, rows),
                    }
                }
            })
        })
    }
}
