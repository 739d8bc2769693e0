//! The text of alleles, as the lake stores it.

use std::borrow::Cow;

/// Alleles with their bases in upper case. An `<ID>` and a breakend's contig keep their case, since names are exact
/// (VCF 4.3, section 1.6.1).
#[inline(always)]
pub(super) fn upper_case_bases(field: &[u8]) -> Cow<'_, str> {
    one_base(field).map_or_else(|| upper_case_outside_names(field), Cow::Borrowed)
}

/// Nearly every allele is one of A, C, G and T, and a table finds them without a branch on the letter.
#[inline(always)]
pub(super) fn one_base(field: &[u8]) -> Option<&'static str> {
    static BASES: [&str; 256] = {
        let mut bases = [""; 256];
        bases[b'A' as usize] = "A";
        bases[b'C' as usize] = "C";
        bases[b'G' as usize] = "G";
        bases[b'T' as usize] = "T";
        bases
    };
    let &[letter] = field else { return None };
    Some(BASES[usize::from(letter)]).filter(|base| !base.is_empty())
}

fn upper_case_outside_names(field: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(field);
    if !field.iter().any(u8::is_ascii_lowercase) {
        return text;
    }
    let mut closing_bracket = None;
    let convert = |letter: char| {
        closing_bracket = match (closing_bracket, letter) {
            (None, '<') => Some('>'),
            (None, '[' | ']') => Some(letter),
            (open, _) => open.filter(|&bracket| bracket != letter),
        };
        if closing_bracket.is_some() { letter } else { letter.to_ascii_uppercase() }
    };
    text.chars().map(convert).collect()
}

/// The allele in an `AA` value, such as `c` or the 1000 Genomes Project's `C|||`; `None` for `.`, `N`, `-` or `?`.
pub(super) fn ancestral_allele(value: &[u8]) -> Option<Cow<'_, str>> {
    let bases = value.split(|&byte| byte == b'|').next()?;
    (!bases.is_empty() && bases.iter().all(|byte| b"ACGTacgt".contains(byte))).then(|| upper_case_bases(bases))
}
