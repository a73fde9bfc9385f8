//! Byte strings behind six-byte pointers, so that a 64-byte bucket holds nine of them.
//!
//! ```text
//! ThinBytes:                   [length][bytes]
//! SharedBytes: [u8 references] [length][bytes]
//! length: one byte below 254; or 254 and then a u16; or 255 and then a usize
//! ```
#![allow(unsafe_code)]

use std::{
    alloc::{self, Layout},
    num::NonZeroU32,
    ops::{Deref, DerefMut},
    ptr,
    sync::atomic::{AtomicU8, Ordering, fence},
};

const MEDIUM: u8 = 254;
const LONG: u8 = 255;

/// What jemalloc hands out for a size: multiples of 8 bytes, and then four sizes in each doubling.
#[inline]
pub fn size_class(size: usize) -> usize {
    let step = (1 << (size.max(2) - 1).ilog2().saturating_sub(2)).max(8);
    (size + step - 1) & !(step - 1)
}

/// The allocator's sizes rise by a share of themselves, so its rounding is all the spare room that growth needs.
#[inline]
pub(crate) fn make_room(bytes: &mut Vec<u8>, size: usize) {
    if size > bytes.capacity() {
        bytes.reserve_exact(size_class(size) - bytes.len());
    }
}

/// Asks for a cache line. Any address will do.
#[inline]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and changes nothing, and every x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes nothing.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    let _ = address;
}

/// An even address of 48 bits, which is all that x86-64 and AArch64 give a program that does not ask for more.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct ShortPointer {
    /// With its lowest bit set, which leaves zero to stand for `None`.
    low: NonZeroU32,
    high: u16,
}

impl ShortPointer {
    #[inline]
    fn new(pointer: *mut u8) -> Option<Self> {
        let address = pointer.expose_provenance() as u64;
        let high = u16::try_from(address >> 32).ok().filter(|_| address != 0 && address.is_multiple_of(2))?;
        Some(Self { low: NonZeroU32::MIN | address as u32, high })
    }

    #[inline]
    fn get(self) -> *mut u8 {
        ptr::with_exposed_provenance_mut((u64::from(self.high) << 32 | u64::from({ self.low }.get() - 1)) as usize)
    }
}

/// An allocation with `PREFIX` bytes before the length. It frees nothing by itself.
#[repr(transparent)]
struct Raw<const PREFIX: usize>(ShortPointer);

impl<const PREFIX: usize> Raw<PREFIX> {
    /// The first byte of this length, and the size of all that comes before the bytes.
    #[inline]
    fn header(length: usize) -> (u8, usize) {
        match u16::try_from(length) {
            _ if length < usize::from(MEDIUM) => (length as u8, PREFIX + 1),
            Ok(_) => (MEDIUM, PREFIX + 1 + size_of::<u16>()),
            Err(_) => (LONG, PREFIX + 1 + size_of::<usize>()),
        }
    }

    #[inline]
    fn layout(length: usize) -> Layout {
        Layout::from_size_align(Self::header(length).1 + length, 2).expect("the bytes already fit in memory")
    }

    /// The prefix is left for the caller to write.
    #[inline]
    fn concat(parts: &[&[u8]]) -> Self {
        let length = parts.iter().map(|part| part.len()).sum();
        let (layout, (first, header)) = (Self::layout(length), Self::header(length));
        // SAFETY: the layout has at least the length byte.
        let start = unsafe { alloc::alloc(layout) };
        let pointer = ShortPointer::new(start).unwrap_or_else(|| alloc::handle_alloc_error(layout));
        // SAFETY: the new allocation has room for the header and all the parts, and overlaps none of them.
        unsafe {
            let marker = start.add(PREFIX);
            marker.write(first);
            match first {
                MEDIUM => marker.add(1).cast::<u16>().write_unaligned(length as u16),
                LONG => marker.add(1).cast::<usize>().write_unaligned(length),
                _ => {}
            }
            let mut next = start.add(header);
            for part in parts {
                ptr::copy_nonoverlapping(part.as_ptr(), next, part.len());
                next = next.add(part.len());
            }
        }
        Self(pointer)
    }

    #[inline]
    fn bytes(&self) -> *mut [u8] {
        // SAFETY: `concat` wrote this header, and the owner keeps the allocation alive.
        unsafe {
            let marker = self.0.get().add(PREFIX);
            let (width, length) = match marker.read() {
                short @ ..MEDIUM => (0, usize::from(short)),
                MEDIUM => (size_of::<u16>(), usize::from(marker.add(1).cast::<u16>().read_unaligned())),
                LONG => (size_of::<usize>(), marker.add(1).cast::<usize>().read_unaligned()),
            };
            ptr::slice_from_raw_parts_mut(marker.add(1 + width), length)
        }
    }

    /// # Safety
    /// Nothing may use the allocation afterwards.
    #[inline]
    unsafe fn free(&mut self) {
        // SAFETY: the length never changes, so this is the layout that `concat` used.
        unsafe { alloc::dealloc(self.0.get(), Self::layout(self.bytes().len())) }
    }
}

/// Bytes of a fixed length, with one owner.
pub struct ThinBytes(Raw<0>);

impl ThinBytes {
    /// The size of the allocation for this many bytes.
    #[inline]
    pub fn footprint(length: usize) -> usize {
        size_class(Raw::<0>::layout(length).size())
    }

    #[inline]
    pub fn concat(parts: &[&[u8]]) -> Self {
        Self(Raw::concat(parts))
    }

    #[inline]
    pub fn address(&self) -> *const u8 {
        self.0.0.get()
    }
}

impl Deref for ThinBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised and live as long as `self`.
        unsafe { &*self.0.bytes() }
    }
}

impl DerefMut for ThinBytes {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: `self` is the only owner, and is borrowed exclusively.
        unsafe { &mut *self.0.bytes() }
    }
}

impl Drop for ThinBytes {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the only owner is going away.
        unsafe { self.0.free() }
    }
}

/// Immutable bytes with an atomic reference count, as threads share them.
#[repr(transparent)]
pub struct SharedBytes(Raw<{ size_of::<AtomicU8>() }>);

impl SharedBytes {
    /// The size of the allocation for this many bytes.
    pub fn footprint(length: usize) -> usize {
        size_class(Raw::<{ size_of::<AtomicU8>() }>::layout(length).size())
    }

    pub fn concat(parts: &[&[u8]]) -> Self {
        let raw = Raw::concat(parts);
        // SAFETY: the prefix has the size and alignment of the count.
        unsafe { raw.0.get().cast::<AtomicU8>().write(AtomicU8::new(1)) };
        Self(raw)
    }

    #[inline]
    pub fn address(&self) -> *const u8 {
        self.0.0.get()
    }

    fn references(&self) -> &AtomicU8 {
        // SAFETY: `concat` wrote the count, and this reference keeps the allocation alive.
        unsafe { &*self.0.0.get().cast::<AtomicU8>() }
    }
}

impl Clone for SharedBytes {
    fn clone(&self) -> Self {
        // The count must not wrap, so bytes that are shared this widely get a new allocation.
        match self.references().try_update(Ordering::Relaxed, Ordering::Relaxed, |count| count.checked_add(1)) {
            Ok(_) => Self(Raw(self.0.0)),
            Err(_) => Self::concat(&[self]),
        }
    }
}

impl Deref for SharedBytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, never change, and live as long as `self`.
        unsafe { &*self.0.bytes() }
    }
}

impl Drop for SharedBytes {
    fn drop(&mut self) {
        if self.references().fetch_sub(1, Ordering::Release) == 1 {
            fence(Ordering::Acquire);
            // SAFETY: this was the last reference, and the fence orders the others' reads before the free.
            unsafe { self.0.free() }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_pointer_keeps_any_even_address_of_48_bits_and_refuses_the_rest() {
        let kept = |address| ShortPointer::new(ptr::without_provenance_mut(address)).map(|it| it.get().addr());
        for address in [2, 1 << 32, (1 << 32) - 2, (1 << 48) - 2] {
            assert_eq!(kept(address), Some(address));
        }
        assert_eq!([0, 3, 1 << 48].map(kept), [None; 3]);
    }

    #[test]
    fn lengths_around_the_markers_keep_their_bytes() {
        for length in [0, 1, 253, 254, 255, 256, 65_535, 65_536] {
            let bytes: Vec<u8> = (0..length).map(|index| index as u8).collect();
            let (head, tail) = bytes.split_at(length / 2);
            assert_eq!(*ThinBytes::concat(&[head, tail]), bytes);
            let survivor = SharedBytes::concat(&[head, tail]).clone();
            assert_eq!(*survivor, bytes);
        }
    }

    #[test]
    fn bytes_outlive_more_clones_than_the_count_holds() {
        let original = SharedBytes::concat(&[b"member"]);
        let mut clones = vec![original.clone(); 1000];
        assert_eq!(clones.iter().filter(|clone| clone.address() == original.address()).count(), 254);
        drop(original);
        while let Some(clone) = clones.pop() {
            assert_eq!(&*clone, b"member");
        }
    }
}
