//! The variants of a set, a line each: a `.bim`, a `.pvar`, a `.map`, or EIGENSOFT's `.snp`.

use std::borrow::Cow;

use sweeplake_core::kernel::columns::word_edges;

use crate::Result;
use crate::import::alleles::{ancestral_allele, one_base, upper_case_bases};
use crate::import::input::Input;
use crate::import::text::Text;
use crate::import::{limits, words};
use crate::region::MAX_POSITION;

/// A `.pvar` has at most these before FORMAT.
const HEADINGS: [&str; 9] = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "CM"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::import) enum Kind {
    /// A `.pvar` names its columns. Without that line it is a `.bim`.
    Bim,
    Map,
    Snp,
}

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::import) struct Marker<'a> {
    pub chrom: &'a str,
    /// Negative if the variant is to be left out.
    pub pos: i64,
    pub id: Option<&'a str>,
    /// `None` stands for an allele that was never seen.
    pub reference: Option<&'a str>,
    pub alternates: Option<&'a str>,
    pub qual: Option<f64>,
    pub filter: Option<&'a str>,
    pub ancestral: Option<&'a str>,
    pub end: Option<i64>,
}

/// Where each field is on a line.
#[derive(Clone, Copy, Debug, Default)]
struct Columns {
    chrom: usize,
    pos: usize,
    id: Option<usize>,
    /// The reference, and the alternates.
    alleles: Option<[usize; 2]>,
    qual: Option<usize>,
    filter: Option<usize>,
    info: Option<usize>,
    count: usize,
    /// Whether a header names them. More may then follow, as in a VCF.
    are_named: bool,
}

pub(super) struct Markers {
    text: Text,
    kind: Kind,
    columns: Columns,
    /// The length of the last line, if it lies whole in the text's buffer. Otherwise it is in `copy`.
    in_place: Option<usize>,
    copy: Vec<u8>,
    /// The start and the end of each of its first `words` words.
    edges: [usize; 2 * (HEADINGS.len() + 1)],
    words: usize,
    /// Whether it has been read and not yet taken.
    is_ahead: bool,
    /// Its reference, alternates and ancestral allele, where the line does not spell them as the lake does.
    respelt: [String; 3],
    /// Whether the header says that every chromosome has one copy.
    pub is_haploid: bool,
}

impl Markers {
    pub fn open(input: &Input, kind: Kind) -> Result<Self> {
        let mut text = Text::open(input)?.decoded();
        let mut line = Vec::new();
        let mut named = None;
        let mut is_haploid = false;
        while text.read_line(&mut line)? && line.trim_ascii_start().first().is_none_or(|&byte| byte == b'#') {
            is_haploid |= line.starts_with(b"##chrSet=") && memchr::memmem::find(&line, b"haploidAutosomeCt").is_some();
            if kind == Kind::Bim && line.starts_with(b"#CHROM") {
                named = Some(named_columns(&line, &text)?);
            }
        }
        let is_ahead = !line.is_empty();
        let count = words::split(&line).take(7).count();
        let plain = Columns { id: Some(1), count, ..Columns::default() };
        let miscounted = |expected: &str| {
            text.fault(format!("the line does not have {expected} columns"), "correct it; names cannot hold spaces")
        };
        let columns = match (named, kind, count) {
            (Some(columns), ..) => columns,
            (_, _, 0) => plain,
            // The second allele is the reference.
            (_, Kind::Bim, 5 | 6) => Columns { pos: count - 3, alleles: Some([count - 1, count - 2]), ..plain },
            (_, Kind::Bim, _) => return Err(miscounted("six")),
            (_, Kind::Map, 3 | 4 | 6) => Columns { pos: count.min(4) - 1, ..plain },
            (_, Kind::Map, _) => return Err(miscounted("three or four")),
            (_, Kind::Snp, 4 | 6) => {
                Columns { id: Some(0), chrom: 1, pos: 3, alleles: (count == 6).then_some([4, 5]), ..plain }
            }
            (_, Kind::Snp, _) => return Err(miscounted("four or six")),
        };
        let mut edges = [0; _];
        let (words, _) = word_edges(&line, &mut edges);
        Ok(Self {
            text,
            kind,
            columns,
            in_place: None,
            copy: line,
            edges,
            words,
            is_ahead,
            respelt: Default::default(),
            is_haploid,
        })
    }

    #[inline(always)]
    fn line(&self) -> &[u8] {
        self.in_place.map_or(&self.copy, |length| self.text.passed_line(length))
    }

    #[inline(always)]
    fn advance(&mut self) -> Result<bool> {
        if std::mem::take(&mut self.is_ahead) {
            return Ok(true);
        }
        loop {
            let ahead = self.text.peek()?;
            let (words, length) = word_edges(ahead, &mut self.edges);
            self.words = words;
            self.in_place = (ahead.get(length) == Some(&b'\n')).then_some(length);
            match self.in_place {
                Some(length) => self.text.pass_line(length),
                None if self.text.read_line(&mut self.copy)? => self.words = word_edges(&self.copy, &mut self.edges).0,
                None => return Ok(false),
            }
            if self.words > 0 && self.line()[self.edges[0]] != b'#' {
                return Ok(true);
            }
        }
    }

    /// The next variant's chromosome, and how many variants of it were passed with that one.
    pub fn next_chrom(&mut self) -> Result<Option<(&[u8], usize)>> {
        if !self.advance()? {
            return Ok(None);
        }
        let [start, end] = *self.edges.as_chunks().0[..self.words].get(self.columns.chrom).unwrap_or(&[0; 2]);
        if let Some(length) = self.in_place.take() {
            self.text.passed_line(length).clone_into(&mut self.copy);
        }
        let more = self.copy.get(..=end).filter(|_| end > 0).map_or(0, |prefix| self.text.skip_lines(prefix));
        Ok(Some((&self.copy[start..end], 1 + more as usize)))
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Marker<'_>>> {
        if !self.advance()? {
            return Ok(None);
        }
        let Self { text, columns, edges, respelt: [own_reference, own_alternates, own_ancestral], .. } = self;
        let (text, columns, edges) = (&*text, &*columns, &*edges);
        let line = self.in_place.map_or(&self.copy[..], |length| text.passed_line(length));
        let found = self.words.min(columns.count + usize::from(!columns.are_named));
        let cell = |column: usize| &line[edges[2 * column]..edges[2 * column + 1]];
        if found != columns.count {
            let problem = format!("the line does not have {} columns, as those before it do", columns.count);
            return Err(text.fault(problem, "correct it; names cannot hold spaces"));
        }
        let Some(pos) = words::whole_number(cell(columns.pos)).filter(|&pos| pos <= MAX_POSITION) else {
            let problem = format!("the position in column {} is not a whole number up to 2^50", columns.pos + 1);
            return Err(text.fault(problem, "correct it, or start a line of headings with #"));
        };
        let present = |column: Option<usize>| column.map(cell).filter(|&cell| cell != b".");
        let mut marker = Marker { chrom: words::name(cell(columns.chrom), text)?, pos, ..Marker::default() };
        if let Some(id) = present(columns.id) {
            marker.id = Some(words::name(id, text)?);
        }
        if let Some(qual) = present(columns.qual) {
            marker.qual = words::name(qual, text)?.parse().ok();
        }
        if let Some(filter) = present(columns.filter) {
            marker.filter =
                Some(if filter.eq_ignore_ascii_case(b"PASS") { "PASS" } else { words::name(filter, text)? });
        }
        if let Some(info) = present(columns.info) {
            (marker.ancestral, marker.end) = read_info(info, own_ancestral);
        }
        if let Some([reference, alternates]) = columns.alleles {
            let (reference, alternates) = (cell(reference), cell(alternates));
            (marker.reference, marker.alternates) = (one_base(reference), one_base(alternates));
            if marker.reference.is_none() || marker.alternates.is_none() {
                check_alleles(reference, alternates, columns, text)?;
                let unseen: &[u8] = if self.kind == Kind::Snp { b"X" } else { b"." };
                let allele = |cell, own| (cell != b"0" && cell != unseen).then(|| held(upper_case_bases(cell), own));
                marker.reference = allele(reference, own_reference);
                marker.alternates = allele(alternates, own_alternates);
            }
        }
        if self.kind == Kind::Snp && marker.reference.is_none() && marker.alternates.is_none() {
            (marker.reference, marker.alternates) = (Some("1"), Some("2"));
        }
        Ok(Some(marker))
    }
}

/// The text, which is kept in `own` unless it is borrowed.
fn held<'a>(text: Cow<'a, str>, own: &'a mut String) -> &'a str {
    match text {
        Cow::Borrowed(text) => text,
        Cow::Owned(text) => {
            *own = text;
            own
        }
    }
}

/// AA and END.
fn read_info<'a>(info: &'a [u8], own_ancestral: &'a mut String) -> (Option<&'a str>, Option<i64>) {
    let (mut ancestral, mut end) = (None, None);
    for entry in info.split(|&byte| byte == b';') {
        match entry {
            [b'A', b'A', b'=', value @ ..] => ancestral = ancestral_allele(value),
            [b'E', b'N', b'D', b'=', value @ ..] => {
                end = words::whole_number(value).filter(|end| (0..=MAX_POSITION).contains(end));
            }
            _ => {}
        }
    }
    (ancestral.map(|allele| held(allele, own_ancestral)), end)
}

fn check_alleles(reference: &[u8], alternates: &[u8], columns: &Columns, text: &Text) -> Result<()> {
    let commas = alternates.iter().filter(|&&byte| byte == b',').count();
    if reference.contains(&b',') || (commas > 0 && !columns.are_named) {
        Err(text.fault("an allele holds a comma", "split multi-allelic variants, or import them as VCF"))
    } else if commas + 2 > limits::ALLELES {
        Err(text.fault(format!("the variant has more than {} alleles", limits::ALLELES), "remove it"))
    } else {
        Ok(())
    }
}

fn named_columns(line: &[u8], text: &Text) -> Result<Columns> {
    let names: Vec<&[u8]> = words::split(line).take_while(|&name| name != b"FORMAT").take(HEADINGS.len()).collect();
    let [_, pos, id, reference, alternates, qual, filter, info, _] =
        HEADINGS.map(|heading| names.iter().position(|&name| name == heading.as_bytes()));
    let (Some(pos), Some(reference), Some(alternates)) = (pos, reference, alternates) else {
        return Err(text.fault("the #CHROM line lacks POS, REF or ALT", "name the columns as in a VCF"));
    };
    let alleles = Some([reference, alternates]);
    Ok(Columns { chrom: 0, pos, id, alleles, qual, filter, info, count: names.len(), are_named: true })
}
