//! Listpacks: `<total bytes: u32> <count: u16> (<encoding> <data> <length of those two>)* 0xff`.

use super::packed::{Element, little_endian};

const HEADER: usize = 6;
const END: u8 = 0xff;

pub fn parse(blob: &[u8]) -> Option<Vec<Element<'_>>> {
    let (&[a, b, c, d, low, high], mut rest) = blob.split_first_chunk::<HEADER>()?;
    let mut elements = Vec::new();
    while rest != [END] {
        let before = rest.len();
        elements.push(element(&mut rest)?);
        // Older servers put a needless zero before a length that just fills its bytes, such as 16,383.
        let padding = usize::from(rest.first() == Some(&0));
        rest.split_off(..padding + back_length_size(before - rest.len()))?;
    }
    let count = u16::from_le_bytes([low, high]);
    let counted = count == u16::MAX || usize::from(count) == elements.len();
    (counted && u32::from_le_bytes([a, b, c, d]) as usize == blob.len()).then_some(elements)
}

fn element<'a>(rest: &mut &'a [u8]) -> Option<Element<'a>> {
    let first = *rest.split_off_first()?;
    let length = match first {
        0..0x80 => return Some(Element::Integer(first.into())),
        0x80..0xc0 => usize::from(first & 0x3f),
        0xc0..0xe0 => {
            let thirteen_bits = i16::from_be_bytes([first, *rest.split_off_first()?]) << 3 >> 3;
            return Some(Element::Integer(thirteen_bits.into()));
        }
        0xe0..0xf0 => usize::from(first & 0x0f) << 8 | usize::from(*rest.split_off_first()?),
        0xf0 => little_endian(rest, 4)? as u32 as usize,
        0xf1..=0xf3 => return little_endian(rest, usize::from(first - 0xef)).map(Element::Integer),
        0xf4 => return little_endian(rest, 8).map(Element::Integer),
        _ => return None,
    };
    rest.split_off(..length).map(Element::Text)
}

/// Seven bits go in each byte.
fn back_length_size(length: usize) -> usize {
    1 + [1 << 7, 1 << 14, 1 << 21, 1 << 28].iter().filter(|bound| length >= **bound).count()
}

#[derive(Default)]
pub struct Builder {
    body: Vec<u8>,
    count: usize,
}

impl Builder {
    pub fn size(&self) -> usize {
        HEADER + self.body.len() + 1
    }

    pub fn integer(&mut self, number: i64) {
        let start = self.body.len();
        match number {
            0..128 => self.body.push(number as u8),
            -4096..4096 => self.body.extend((number as u16 & 0x1fff | 0xc000).to_be_bytes()),
            _ => {
                let fits = |(_, bytes): &(u8, usize)| number << (64 - 8 * bytes) >> (64 - 8 * bytes) == number;
                let (encoding, bytes) = [(0xf1, 2), (0xf2, 3), (0xf3, 4)].into_iter().find(fits).unwrap_or((0xf4, 8));
                self.body.push(encoding);
                self.body.extend(&number.to_le_bytes()[..bytes]);
            }
        }
        self.close(start);
    }

    pub fn text(&mut self, text: &[u8]) {
        if let Some(number) = russet_resp::parse_integer(text) {
            return self.integer(number);
        }
        let start = self.body.len();
        match text.len() {
            length @ 0..64 => self.body.push(0x80 | length as u8),
            length @ 64..4096 => self.body.extend((0xe000 | length as u16).to_be_bytes()),
            length => {
                self.body.push(0xf0);
                self.body.extend((length as u32).to_le_bytes());
            }
        }
        self.body.extend_from_slice(text);
        self.close(start);
    }

    pub fn append(&mut self, other: &Self) {
        self.body.extend_from_slice(&other.body);
        self.count += other.count;
    }

    /// Appends [`Self::size`] bytes.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend((self.size() as u32).to_le_bytes());
        out.extend(u16::try_from(self.count).unwrap_or(u16::MAX).to_le_bytes());
        out.extend_from_slice(&self.body);
        out.push(END);
    }

    fn close(&mut self, start: usize) {
        let length = self.body.len() - start;
        let size = back_length_size(length);
        for index in 0..size {
            let more = if index == 0 { 0 } else { 0x80 };
            self.body.push((length >> (7 * (size - 1 - index))) as u8 & 0x7f | more);
        }
        self.count += 1;
    }
}
