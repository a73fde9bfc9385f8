//! Sorted integers, all stored at the width that the widest needs.

#[derive(Clone)]
pub struct IntSet {
    pub bytes: Vec<u8>,
    pub width: u8,
}

impl Default for IntSet {
    fn default() -> Self {
        Self { bytes: Vec::new(), width: 2 }
    }
}

impl IntSet {
    pub fn len(&self) -> usize {
        self.bytes.len() / usize::from(self.width)
    }

    pub fn get(&self, index: usize) -> i64 {
        match self.width {
            2 => i16::from_le_bytes(self.bytes.as_chunks().0[index]).into(),
            4 => i32::from_le_bytes(self.bytes.as_chunks().0[index]).into(),
            _ => i64::from_le_bytes(self.bytes.as_chunks().0[index]),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = i64> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The index of `value`, or else the index at which it belongs.
    pub fn search(&self, value: i64) -> Result<usize, usize> {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            match self.get(middle).cmp(&value) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Equal => return Ok(middle),
                std::cmp::Ordering::Greater => high = middle,
            }
        }
        Err(low)
    }

    pub fn insert(&mut self, index: usize, value: i64) {
        let needed = if i16::try_from(value).is_ok() {
            2
        } else if i32::try_from(value).is_ok() {
            4
        } else {
            8
        };
        if needed > self.width {
            let bytes = self.iter().flat_map(|old| old.to_le_bytes().into_iter().take(usize::from(needed))).collect();
            *self = Self { bytes, width: needed };
        }
        let width = usize::from(self.width);
        let (start, end) = (index * width, self.bytes.len());
        crate::thin::make_room(&mut self.bytes, end + width);
        self.bytes.resize(end + width, 0);
        self.bytes.copy_within(start..end, start + width);
        self.bytes[start..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
    }

    pub fn remove(&mut self, index: usize) {
        let width = usize::from(self.width);
        self.bytes.drain(index * width..(index + 1) * width);
    }
}
