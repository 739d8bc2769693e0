//! The variants of a set, a line each: a `.bim`, a `.pvar`, a `.map`, or EIGENSOFT's `.snp`.

use std::borrow::Cow;

use sweeplake_core::kernel::columns::word_edges;

use crate::import::alleles::{ancestral_allele, upper_case_bases};
use crate::import::input::Input;
use crate::import::text::Text;
use crate::import::{limits, words};
use crate::region::MAX_POSITION;
use crate::{Error, Result};

/// A `.pvar` has at most these before FORMAT.
const HEADINGS: [&str; 9] = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "CM"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::import) enum Kind {
    /// A `.pvar` names its columns. Without that line it is a `.bim`.
    Bim,
    Map,
    Snp,
}

#[derive(Debug, Default)]
pub(in crate::import) struct Marker<'a> {
    pub chrom: &'a str,
    /// Negative if the variant is to be left out.
    pub pos: i64,
    pub id: Option<&'a str>,
    /// `None` stands for an allele that was never seen.
    pub reference: Option<Cow<'a, str>>,
    pub alternates: Option<Cow<'a, str>>,
    pub qual: Option<f64>,
    pub filter: Option<&'a str>,
    pub ancestral: Option<Cow<'a, str>>,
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
    line: Vec<u8>,
    /// Whether `line` has been read and not yet taken.
    is_ahead: bool,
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
        Ok(Self { text, kind, columns, line, is_ahead, is_haploid })
    }

    fn advance(&mut self) -> Result<bool> {
        if std::mem::take(&mut self.is_ahead) {
            return Ok(true);
        }
        while self.text.read_line(&mut self.line)? {
            if self.line.trim_ascii_start().first().is_some_and(|&byte| byte != b'#') {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The next variant's chromosome, and how many variants of it were passed with that one.
    pub fn next_chrom(&mut self) -> Result<Option<(&[u8], usize)>> {
        if !self.advance()? {
            return Ok(None);
        }
        let mut edges = [0; 4];
        word_edges(&self.line, &mut edges);
        let [start, end] = edges.as_chunks().0[self.columns.chrom];
        let more = self.line.get(..=end).filter(|_| end > 0).map_or(0, |prefix| self.text.skip_lines(prefix));
        Ok(Some((&self.line[start..end], 1 + more as usize)))
    }

    pub fn next(&mut self) -> Result<Option<Marker<'_>>> {
        if !self.advance()? {
            return Ok(None);
        }
        let Self { text, columns, .. } = &*self;
        let mut edges = [0; 2 * (HEADINGS.len() + 1)];
        let wanted = columns.count + usize::from(!columns.are_named);
        let found = word_edges(&self.line, &mut edges[..2 * wanted]);
        let cell = |column: usize| &self.line[edges[2 * column]..edges[2 * column + 1]];
        if found != columns.count {
            let problem = format!("the line does not have {} columns, as those before it do", columns.count);
            return Err(text.fault(problem, "correct it; names cannot hold spaces"));
        }
        let Some(pos) = words::whole_number(cell(columns.pos)).filter(|&pos| pos <= MAX_POSITION) else {
            let problem = format!("the position in column {} is not a whole number up to 2^50", columns.pos + 1);
            return Err(text.fault(problem, "correct it, or start a line of headings with #"));
        };
        let present = |column: Option<usize>| column.map(cell).filter(|&cell| cell != b".");
        let name = |column| present(column).map(|cell| words::name(cell, text)).transpose();
        let mut marker = Marker {
            chrom: words::name(cell(columns.chrom), text)?,
            pos,
            id: name(columns.id)?,
            qual: name(columns.qual)?.and_then(|qual| qual.parse().ok()),
            filter: name(columns.filter)?
                .map(|filter| if filter.eq_ignore_ascii_case("PASS") { "PASS" } else { filter }),
            ..Marker::default()
        };
        for entry in present(columns.info).into_iter().flat_map(|info| info.split(|&byte| byte == b';')) {
            match entry {
                [b'A', b'A', b'=', value @ ..] => marker.ancestral = ancestral_allele(value),
                [b'E', b'N', b'D', b'=', value @ ..] => {
                    marker.end = words::whole_number(value).filter(|end| (0..=MAX_POSITION).contains(end));
                }
                _ => {}
            }
        }
        if let Some([reference, alternates]) = columns.alleles.map(|at| at.map(cell)) {
            self.check_alleles(reference, alternates)?;
            let unseen: &[u8] = if self.kind == Kind::Snp { b"X" } else { b"." };
            let allele = |cell| (cell != b"0" && cell != unseen).then(|| upper_case_bases(cell));
            marker.reference = allele(reference);
            marker.alternates = allele(alternates);
        }
        if self.kind == Kind::Snp && marker.reference.is_none() && marker.alternates.is_none() {
            marker.reference = Some("1".into());
            marker.alternates = Some("2".into());
        }
        Ok(Some(marker))
    }

    fn check_alleles(&self, reference: &[u8], alternates: &[u8]) -> Result<(), Error> {
        let commas = alternates.iter().filter(|&&byte| byte == b',').count();
        if reference.contains(&b',') || (commas > 0 && !self.columns.are_named) {
            Err(self.text.fault("an allele holds a comma", "split multi-allelic variants, or import them as VCF"))
        } else if commas + 2 > limits::ALLELES {
            Err(self.text.fault(format!("the variant has more than {} alleles", limits::ALLELES), "remove it"))
        } else {
            Ok(())
        }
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
