//! BCF's typed values.

/// A stored f32 as the decimal that it was written from, so that `--min-qual` treats BCF and VCF alike.
pub(super) fn decimal(bits: u32) -> Option<f64> {
    let value = Some(f32::from_bits(bits)).filter(|value| value.is_finite())?;
    if value == f32::from(value as u16) { Some(value.into()) } else { value.to_string().parse().ok() }
}

/// Typed values: `count` for each sample, or in all.
#[derive(Clone, Copy, Default)]
pub(super) struct Values<'a> {
    pub kind: u8,
    pub count: usize,
    pub bytes: &'a [u8],
}

impl<'a> Values<'a> {
    #[inline]
    pub fn integer(&self, index: usize) -> Option<i64> {
        Some(match self.kind {
            1 => (*self.bytes.get(index)? as i8).into(),
            2 => i16::from_le_bytes(*self.bytes.as_chunks().0.get(index)?).into(),
            3 => i32::from_le_bytes(*self.bytes.as_chunks().0.get(index)?).into(),
            _ => return None,
        })
    }

    /// A depth or quality. The marks for missing and padding are negative, or not a number.
    pub fn number(&self, index: usize) -> Option<f64> {
        match self.kind {
            5 => decimal(u32::from_le_bytes(*self.bytes.as_chunks().0.get(index)?)),
            _ => self.integer(index).filter(|&value| value >= 0).map(|value| value as f64),
        }
    }

    /// NaN if it is missing, and `None` where a short list is padded.
    pub fn element(&self, index: usize) -> Option<f64> {
        const PADDING: u32 = 0x7f80_0002;
        if self.kind == 5 {
            let bits = u32::from_le_bytes(*self.bytes.as_chunks().0.get(index)?);
            return (bits != PADDING).then(|| f32::from_bits(bits).into());
        }
        let missing = match self.kind {
            1 => i8::MIN.into(),
            2 => i16::MIN.into(),
            _ => i64::from(i32::MIN),
        };
        let value = self.integer(index).filter(|&value| value != missing + 1)?;
        Some(if value == missing { f64::NAN } else { value as f64 })
    }

    /// A sample's number or text, whatever the width that this record gives it.
    pub fn name(&self, sample: usize) -> Vec<u8> {
        match self.kind {
            7 => Self { bytes: &self.bytes[sample * self.count..][..self.count], ..*self }.text().into(),
            _ => self.number(sample * self.count).unwrap_or(-1.0).to_le_bytes().into(),
        }
    }

    pub fn text(&self) -> &'a [u8] {
        self.bytes.split(|&byte| byte == 0).next().filter(|_| self.kind == 7).unwrap_or_default()
    }
}

pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn word(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.0.split_off(..4)?.try_into().ok()?))
    }

    /// A type byte, and then the values of `samples` samples.
    pub fn values(&mut self, samples: usize) -> Option<Values<'a>> {
        let descriptor = *self.0.split_off_first()?;
        let (kind, mut count) = (descriptor & 15, usize::from(descriptor >> 4));
        if count == 15 {
            // The count follows as one integer.
            self.0.first().filter(|&&next| next >> 4 == 1)?;
            count = self.values(1)?.integer(0)?.try_into().ok()?;
        }
        let size = match kind {
            0 => 0,
            1 | 7 => 1,
            2 => 2,
            3 | 5 => 4,
            _ => return None,
        };
        Some(Values { kind, count, bytes: self.0.split_off(..count.checked_mul(size * samples)?)? })
    }
}
