//! The words of a line in the text formats, as bytes, since a line may have millions.

use std::borrow::Cow;

use sweeplake_core::kernel::columns::ascii;

use super::text::Text;
use crate::Result;

/// Between runs of blanks.
pub(super) fn split(line: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// The same for a table that a spreadsheet or R may have saved: also between commas and semicolons, and without quotes.
pub(super) fn split_loosely(line: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    line.split(|byte| byte.is_ascii_whitespace() || matches!(byte, b',' | b';' | b'"')).filter(|word| !word.is_empty())
}

/// Reads on to the next line that has a word and is not a comment. False at the end of the file.
pub(super) fn next_row(text: &mut Text, line: &mut Vec<u8>) -> Result<bool> {
    while text.read_line(line)? {
        if split_loosely(line).next().is_some_and(|word| word[0] != b'#') {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A name on the line that `text` read last.
#[inline(always)]
pub(super) fn name<'a>(word: &'a [u8], text: &Text) -> Result<&'a str> {
    ascii(word)
        .or_else(|| str::from_utf8(word).ok())
        .ok_or_else(|| text.fault("the line is not UTF-8 text", "save the file as plain text in UTF-8"))
}

/// With U+FFFD for what is not UTF-8.
#[inline(always)]
pub(super) fn lossy(word: &[u8]) -> Cow<'_, str> {
    ascii(word).map_or_else(|| String::from_utf8_lossy(word), Cow::Borrowed)
}

/// Also as R writes round numbers, such as `1e+05`.
#[inline]
pub(super) fn whole_number(word: &[u8]) -> Option<i64> {
    if (1..16).contains(&word.len()) && word.iter().all(u8::is_ascii_digit) {
        return Some(word.iter().fold(0, |value, digit| 10 * value + i64::from(digit - b'0')));
    }
    str::from_utf8(word).ok()?.parse::<f64>().ok().filter(|number| number.fract() == 0.0).map(|number| number as i64)
}

/// For a message.
pub(super) fn shown(word: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&word[..word.len().min(40)])
}
