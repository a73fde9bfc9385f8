//! Byte strings behind one-word pointers, so that a 64-byte bucket holds seven of them.
//!
//! ```text
//! ThinBytes:                   [length][bytes]
//! SharedBytes: [u8 references] [length][bytes]
//! length: one byte below 255; otherwise 255 and then a usize
//! ```
#![allow(unsafe_code)]

use std::{
    alloc::{self, Layout},
    ops::{Deref, DerefMut},
    ptr::{self, NonNull},
    sync::atomic::{AtomicU8, Ordering, fence},
};

const LONG: u8 = 255;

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

/// An allocation with `PREFIX` bytes before the length. It frees nothing by itself.
struct Raw<const PREFIX: usize>(NonNull<u8>);

impl<const PREFIX: usize> Raw<PREFIX> {
    fn header(length: usize) -> usize {
        PREFIX + if length < usize::from(LONG) { 1 } else { 1 + size_of::<usize>() }
    }

    fn layout(length: usize) -> Layout {
        Layout::from_size_align(Self::header(length) + length, PREFIX.max(1)).expect("the bytes already fit in memory")
    }

    /// The prefix is left for the caller to write.
    #[inline]
    fn concat(parts: &[&[u8]]) -> Self {
        let length = parts.iter().map(|part| part.len()).sum();
        let layout = Self::layout(length);
        // SAFETY: the layout has at least the length byte.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).unwrap_or_else(|| alloc::handle_alloc_error(layout));
        // SAFETY: the new allocation has room for the header and all the parts, and overlaps none of them.
        unsafe {
            let marker = start.as_ptr().add(PREFIX);
            marker.write(length.min(usize::from(LONG)) as u8);
            if length >= usize::from(LONG) {
                marker.add(1).cast::<usize>().write_unaligned(length);
            }
            let mut next = start.as_ptr().add(Self::header(length));
            for part in parts {
                ptr::copy_nonoverlapping(part.as_ptr(), next, part.len());
                next = next.add(part.len());
            }
        }
        Self(start)
    }

    #[inline]
    fn bytes(&self) -> *mut [u8] {
        // SAFETY: `concat` wrote this header, and the owner keeps the allocation alive.
        unsafe {
            let marker = self.0.as_ptr().add(PREFIX);
            match marker.read() {
                LONG => {
                    let length = marker.add(1).cast::<usize>().read_unaligned();
                    ptr::slice_from_raw_parts_mut(marker.add(1 + size_of::<usize>()), length)
                }
                short => ptr::slice_from_raw_parts_mut(marker.add(1), usize::from(short)),
            }
        }
    }

    /// # Safety
    /// Nothing may use the allocation afterwards.
    #[inline]
    unsafe fn free(&mut self) {
        // SAFETY: the length never changes, so this is the layout that `concat` used.
        unsafe { alloc::dealloc(self.0.as_ptr(), Self::layout(self.bytes().len())) }
    }
}

/// Bytes of a fixed length, with one owner.
pub struct ThinBytes(Raw<0>);

// SAFETY: it owns plain bytes, as a Box<[u8]> does.
unsafe impl Send for ThinBytes {}
// SAFETY: a shared reference only reads.
unsafe impl Sync for ThinBytes {}

impl ThinBytes {
    #[inline]
    pub fn concat(parts: &[&[u8]]) -> Self {
        Self(Raw::concat(parts))
    }

    #[inline]
    pub fn address(&self) -> *const u8 {
        self.0.0.as_ptr()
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

/// Immutable bytes with a reference count.
pub struct SharedBytes(Raw<{ size_of::<AtomicU8>() }>);

// SAFETY: the bytes never change and the count is atomic, as in an Arc<[u8]>.
unsafe impl Send for SharedBytes {}
// SAFETY: as for Send.
unsafe impl Sync for SharedBytes {}

impl SharedBytes {
    pub fn concat(parts: &[&[u8]]) -> Self {
        let raw = Raw::concat(parts);
        // SAFETY: the prefix has the size and alignment of the count.
        unsafe { raw.0.cast::<AtomicU8>().write(AtomicU8::new(1)) };
        Self(raw)
    }

    #[inline]
    pub fn address(&self) -> *const u8 {
        self.0.0.as_ptr()
    }

    fn references(&self) -> &AtomicU8 {
        // SAFETY: `concat` wrote the count, and this reference keeps the allocation alive.
        unsafe { self.0.0.cast::<AtomicU8>().as_ref() }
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
    fn lengths_around_the_long_marker_keep_their_bytes() {
        for length in [0, 1, 253, 254, 255, 256, 70_000] {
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
