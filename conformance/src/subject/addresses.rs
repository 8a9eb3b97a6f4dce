//! Goes between a scenario's names and a subject's addresses.

use offsim_reference::{Answer, Buffer, Device, Item, POINTER, Pointer, Pool, Side, Spot};

/// A pointer this far from where it should be has nothing to do with that place.
const FAR: isize = 1 << 20;

/// The error is the answer to give.
pub type Attempt<T = Answer> = Result<T, Answer>;

/// The live buffers, by number.
pub(super) struct Buffers([Option<(usize, usize, Pool)>; Buffer::LIMIT]);

impl Buffers {
    pub fn new() -> Self {
        Self([None; _])
    }

    pub fn insert(&mut self, buffer: Buffer, address: usize, size: usize, pool: Pool) {
        self.0[buffer.index()] = Some((address, size, pool));
    }

    pub fn remove(&mut self, buffer: Buffer) {
        self.0[buffer.index()] = None;
    }

    /// Its address, size and pool.
    pub fn get(&self, buffer: Buffer) -> (usize, usize, Pool) {
        self.0[buffer.index()].expect("the model allows only live buffers")
    }

    /// The buffer that holds `address`, and its offset there.
    pub fn name_of(&self, address: usize) -> Option<Spot> {
        (0..).map(Buffer).zip(&self.0).find_map(|(buffer, entry)| {
            let (start, size, _) = (*entry)?;
            address
                .checked_sub(start)
                .filter(|&offset| offset < size)
                .map(|offset| buffer.at(offset))
        })
    }
}

/// What every subject does in the same way, given three calls of its own.
pub trait Addresses {
    /// A live buffer's address and pool.
    fn buffer(&self, buffer: Buffer) -> (usize, Pool);

    /// `omp_get_mapped_ptr`.
    fn mapped(&self, device: Device, host: usize) -> Attempt<Option<usize>>;

    /// `omp_target_memcpy`.
    ///
    /// # Safety
    /// Each range is memory of its side, and not otherwise in use.
    unsafe fn copy(&self, from: (Side, usize), to: (Side, usize), len: usize) -> Attempt<()>;

    /// The address of a buffer's own byte.
    fn own(&self, spot: Spot) -> usize {
        self.buffer(spot.buffer).0 + spot.offset
    }

    /// The address, and the side that owns it.
    fn locate(&self, spot: Spot) -> Attempt<(Side, usize)> {
        let Some(device) = spot.copy_on else {
            return Ok((self.buffer(spot.buffer).1.owner(), self.own(spot)));
        };
        let missing = || Answer::Refused(format!("`omp_get_mapped_ptr` gives null for {spot}"));
        Ok((Side::Device(device), self.mapped(device, self.own(spot))?.ok_or_else(missing)?))
    }

    /// The address.
    fn address(&self, spot: Spot) -> Attempt<usize> {
        Ok(self.locate(spot)?.1)
    }

    /// The address as `omp_target_memcpy` takes it: an allocation and an offset, where those are known.
    fn base_and_offset(&self, pointer: Pointer) -> Attempt<(usize, usize)> {
        let offset = if pointer.spot.copy_on.is_none() { pointer.spot.offset } else { 0 };
        Ok((self.address(pointer.spot)? - offset, offset))
    }

    /// A list item's base and first byte.
    fn base_and_begin(&self, item: Item) -> (usize, usize) {
        (self.own(item.section.buffer.at(item.base)), self.own(item.section.start()))
    }

    /// Reads bytes.
    ///
    /// # Safety
    /// The model allows that.
    unsafe fn load(&self, at: Spot, len: usize) -> Attempt<Vec<u8>> {
        let mut bytes = vec![0; len];
        // SAFETY: as this method requires, and the vector has room.
        unsafe { self.copy(self.locate(at)?, (Side::Host, bytes.as_mut_ptr() as usize), len) }?;
        Ok(bytes)
    }

    /// Stores bytes.
    ///
    /// # Safety
    /// The model allows that.
    unsafe fn store(&self, to: Spot, bytes: &[u8]) -> Attempt {
        // SAFETY: as this method requires.
        unsafe { self.copy((Side::Host, bytes.as_ptr() as usize), self.locate(to)?, bytes.len()) }?;
        Ok(Answer::Done)
    }

    /// Performs `read`.
    ///
    /// # Safety
    /// The model allows that.
    unsafe fn read(&self, at: Spot, len: usize) -> Attempt {
        // SAFETY: as this method requires.
        Ok(Answer::Bytes(unsafe { self.load(at, len) }?.into_iter().map(Some).collect()))
    }

    /// Performs `follow`.
    ///
    /// # Safety
    /// The model allows that.
    unsafe fn follow(&self, at: Spot, origin: Spot) -> Attempt {
        // SAFETY: as this method requires.
        let bytes = unsafe { self.load(at, POINTER) }?.try_into().expect("it has a pointer's size");
        let offset = usize::from_ne_bytes(bytes).wrapping_sub(self.address(origin)?).cast_signed();
        Ok(Answer::Offset((-FAR..FAR).contains(&offset).then_some(offset)))
    }
}

/// What `write` stores.
pub(super) fn counting(first: u8, len: usize) -> Vec<u8> {
    (0..len).map(|index| first.wrapping_add(index as u8)).collect()
}

/// A rectangle's volume, then its offsets and dimensions in the source and in the destination.
pub(super) fn columns(axes: &[offsim_reference::Axis]) -> [Vec<usize>; 5] {
    let rows = axes
        .iter()
        .map(|it| [it.count, it.from.offset, it.from.dimension, it.to.offset, it.to.dimension]);
    std::array::from_fn(|column| rows.clone().map(|row| row[column]).collect())
}
