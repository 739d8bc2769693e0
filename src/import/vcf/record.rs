//! One line of a VCF.

use super::columns::{Column, Keys, number, present};
use crate::import::alleles::{ancestral_allele, upper_case_bases};
use crate::import::call_filter::{Blanks, is_phased_heterozygote};
use crate::import::fields::{Fault, Field, Gatherer, Mode};
use crate::import::limits;
use crate::import::phase_sets::PhaseSet;
use crate::import::reader::{Context, Observed};
use crate::import::words::{lossy, shown};
use crate::region::MAX_POSITION;
use crate::sites::{Calls, MISSING, Record, SiteBuilder, Slot};
use sweeplake_core::kernel::bits;
use sweeplake_core::kernel::calls::{CallWords, scan_diploid};
use sweeplake_core::kernel::columns::{SampleColumns, ascii};

const REPAIR: &str = "correct the record, or write the file again";

pub(super) struct Parser<'a> {
    context: Context<'a>,
    samples: &'a [String],
    pub builder: SiteBuilder<'a>,
    pub observed: Observed,
    pub gatherer: Gatherer,
    keys: Keys,
    blanks: Blanks,
    columns: SampleColumns,
    slots: Vec<Slot>,
    calls: Calls,
}

impl<'a> Parser<'a> {
    /// `measured` is the number of samples whose depth is being summed: all or none.
    pub fn new(context: Context<'a>, samples: &'a [String], measured: usize) -> Self {
        Self {
            context,
            samples,
            builder: SiteBuilder::new(context.layout),
            observed: Observed::measuring(measured),
            gatherer: Gatherer::new(context.layout.basis),
            keys: Keys::default(),
            blanks: Blanks::default(),
            columns: SampleColumns::default(),
            slots: Vec::new(),
            calls: Calls::default(),
        }
    }

    pub fn record(&mut self, line: &[u8]) -> Result<(), Fault> {
        let (mut fields, mut start, mut found) = ([&line[..0]; 9], 0, 0);
        while found < 9 && start <= line.len() {
            // Every column but INFO is a few bytes, which a plain loop crosses fastest.
            let rest = &line[start..];
            let length =
                if found == 7 { memchr::memchr(b'\t', rest) } else { rest.iter().position(|&byte| byte == b'\t') };
            fields[found] = &rest[..length.unwrap_or(rest.len())];
            (start, found) = (start + fields[found].len() + 1, found + 1);
        }
        if found < 8 {
            return Err((format!("the record has {found} tab-separated columns, and VCF needs at least 8"), REPAIR));
        }
        let [chrom, pos, id, reference, alternates, qual, filter, info, format] = fields;
        let chrom = ascii(chrom)
            .or_else(|| str::from_utf8(chrom).ok())
            .filter(|chrom| !chrom.is_empty())
            .ok_or(("CHROM is empty or not UTF-8 text".into(), REPAIR))?;
        let pos = position(pos)
            .ok_or_else(|| (format!("POS {:?} is not a whole number from 0 to 2^50", shown(pos)), REPAIR))?;
        if !self.context.wants(chrom, pos) {
            return Ok(());
        }
        let (id, filter) = (present(id).map(lossy), present(filter).map(lossy));
        let (reference, alternates) = (upper_case_bases(reference), present(alternates).map(upper_case_bases));
        if reference.contains(',') {
            return Err(("REF holds more than one allele".into(), REPAIR));
        }
        let mut ancestral = None;
        let mut end = None;
        for entry in info.split(|&byte| byte == b';') {
            match entry {
                [b'A', b'A', b'=', value @ ..] => ancestral = ancestral_allele(value),
                [b'E', b'N', b'D', b'=', value @ ..] => end = position(value),
                _ => {}
            }
        }
        let record = Record {
            chrom,
            pos,
            id: id.as_deref(),
            reference: &reference,
            alternates: alternates.as_deref(),
            qual: present(qual).and_then(number),
            filter: filter.as_deref().map(|filter| if filter.eq_ignore_ascii_case("PASS") { "PASS" } else { filter }),
            ancestral: ancestral.as_deref(),
            end,
        };
        let (alleles, columns) = (record.alleles(), &line[(start - 1).min(line.len())..]);
        check_size(alleles, 0, 0)?;
        let placed = |(problem, help): Fault| (format!("at {chrom}:{pos}, {problem}"), help);
        self.keys.update(format);
        self.gatherer.start(&record, self.keys.present).map_err(placed)?;
        if self.gatherer.mode == Mode::Written && alleles >= 2 && self.scan_calls(chrom, format, columns) {
            self.calls.pack_diploid(self.samples.len(), &self.columns.calls);
            self.builder.push_calls(&record, &self.calls);
            return Ok(());
        }
        if self.gatherer.mode != Mode::Skipped {
            self.parse_columns(chrom, columns, alleles).map_err(placed)?;
        }
        if self.gatherer.gives_up() {
            self.parse_columns(chrom, columns, alleles).map_err(placed)?;
        }
        let Self { gatherer, slots, calls, context, observed, builder, .. } = self;
        gatherer.push(&record, slots, calls, *context, &mut observed.removed, builder);
        Ok(())
    }

    /// Packs the calls if all are diploid and of the first two alleles, and no option bears on them. Only the columns
    /// that may have a depth of 0 or a phase set are then read beyond their GT.
    fn scan_calls(&mut self, chrom: &str, format: &[u8], columns: &[u8]) -> bool {
        let (samples, filter) = (self.samples.len(), &self.context.options.calls);
        let words = &mut self.columns.calls;
        if format == b"GT" && !filter.fills_blanks() && columns.len() == 4 * samples && scan_diploid(columns, words) {
            return true;
        }
        let is_plain = filter.is_lenient() && self.observed.removed.depths.is_empty();
        if !(is_plain && format.starts_with(b"GT:") && self.columns.scan(columns, samples)) {
            return false;
        }
        let among = |field, set: u64| if self.keys.present.has(field) { set } else { 0 };
        for word in 0..self.columns.calls.len() {
            let CallWords { alt, missing, unphased } = self.columns.calls[word];
            let called = !(missing[0] | missing[1]);
            let zeros = self.columns.zeros[word];
            bits::each_in_word(word, among(Field::Dp, zeros & called & unphased & !(alt[0] | alt[1])), |sample| {
                let mut fields = Column::default();
                fields.read(&columns[self.columns.start(sample)..], self.keys.reach(Mode::Written));
                let mut call = [0, 1].map(|copy| Slot { sample: sample as u32, copy, allele: 0, unphased: true });
                let [depth, quality] = [Field::Dp, Field::Gq].map(|field| number(fields.of(field)));
                filter.judge(&mut call, depth, quality, &[], &mut self.observed.removed);
                for missing in &mut self.columns.calls[word].missing {
                    *missing |= u64::from(call[0].allele == MISSING) << (sample % 64);
                }
            });
            bits::each_in_word(word, among(Field::Ps, called & !unphased & (alt[0] ^ alt[1])), |sample| {
                let column = columns[self.columns.start(sample)..].split(|&byte| byte == b'\t').next();
                let name = column.and_then(|column| self.keys.find(Field::Ps, column)).unwrap_or(b".");
                self.observed.phase_sets.observe(sample, PhaseSet::new(chrom, name));
            });
        }
        true
    }

    /// Fills `slots` and the gatherer from the sample columns, each of which follows a tab.
    fn parse_columns(&mut self, chrom: &str, columns: &[u8], alleles: usize) -> Result<(), Fault> {
        let has = |field| self.keys.present.has(field);
        let mode = self.gatherer.mode;
        let filter = &self.context.options.calls;
        let fills_blanks = filter.fills_blanks();
        let is_judged = (has(Field::Dp) || has(Field::Gq)) && mode != Mode::Reads;
        let is_plain = mode == Mode::Likelihoods && alleles == 2 && filter.is_lenient();
        let wanted = self.keys.reach(mode);
        let mut fields = Column::default();
        let (mut rest, mut ploidy) = (columns, 0);
        self.slots.clear();
        for (sample, name) in self.samples.iter().enumerate() {
            let Some(column) = rest.get(1..) else {
                return Err((
                    format!("the record has {sample} sample columns, and the header names {}", self.samples.len()),
                    REPAIR,
                ));
            };
            if is_plain && let Some((found, after)) = self.keys.plain_likelihoods(column) {
                self.gatherer.uncertain.likelihoods.push(found);
                rest = after;
                continue;
            }
            rest = fields.read(column, wanted);

            let first = self.slots.len();
            let unknown =
                parse_call(fields.of(Field::Gt), sample as u32, alleles, &mut self.slots).ok_or_else(|| {
                    (format!("the genotype {:?} of {name:?} cannot be read", shown(fields.of(Field::Gt))), REPAIR)
                })?;
            self.observed.removed.unknown_allele += u64::from(unknown);
            if has(Field::Ps) && is_phased_heterozygote(&self.slots[first..]) {
                let name = self.keys.find(Field::Ps, &column[..column.len() - rest.len()]).unwrap_or(b".");
                self.observed.phase_sets.observe(sample, PhaseSet::new(chrom, name));
            }
            if fills_blanks && !unknown && has(Field::Gt) {
                self.blanks.fill(&mut self.slots[first..], number(fields.of(Field::Dp)));
            }
            if self.slots.len() - first > ploidy {
                ploidy = self.slots.len() - first;
                check_size(alleles, ploidy, self.samples.len())?;
            }
            if mode != Mode::Written {
                let named = |(problem, help): Fault| (format!("in {name:?}, {problem}"), help);
                self.gatherer.add(&fields, &mut self.slots, first).map_err(named)?;
            }
            if is_judged {
                filter.judge(
                    &mut self.slots[first..],
                    number(fields.of(Field::Dp)),
                    number(fields.of(Field::Gq)),
                    self.context.mean_depths,
                    &mut self.observed.removed,
                );
                self.gatherer.keep_if_called(&self.slots[first..]);
            }
        }
        self.blanks.finish(&mut self.slots);
        if !rest.trim_ascii().is_empty() {
            return Err((
                format!("the record has more sample columns than the {} that the header names", self.samples.len()),
                REPAIR,
            ));
        }
        Ok(())
    }
}

/// Appends a call's slots, and says whether an allele was beyond the record's. `None` if it is not a genotype.
#[inline]
fn parse_call(text: &[u8], sample: u32, alleles: usize, slots: &mut Vec<Slot>) -> Option<bool> {
    // VCF 4.4 may mark the first allele's phase too.
    let text = match text.trim_ascii() {
        [] => b".",
        [b'|' | b'/', rest @ ..] => rest,
        text => text,
    };
    let (mut at, mut unphased, mut unknown) = (0, false, false);
    for copy in 0..=limits::PLOIDY as u16 {
        let (start, mut index) = (at, 0usize);
        while let Some(digit) = text.get(at).filter(|byte| byte.is_ascii_digit()) {
            index = (10 * index + usize::from(digit - b'0')).min(MISSING.into());
            at += 1;
        }
        let called = at > start;
        if !called {
            text.get(at).filter(|&&byte| byte == b'.')?;
            at += 1;
        }
        unknown |= index >= alleles;
        slots.push(Slot {
            sample,
            copy,
            allele: if called && index < alleles { index as u16 } else { MISSING },
            unphased,
        });
        unphased = match text.get(at) {
            None => break,
            Some(b'/') => true,
            Some(b'|') => false,
            Some(_) => return None,
        };
        at += 1;
    }
    Some(unknown)
}

pub(in crate::import) fn check_size(alleles: usize, ploidy: usize, samples: usize) -> Result<(), Fault> {
    let over =
        |what: &str, limit: usize| Err((format!("the record has more than {limit} {what}"), "remove the record"));
    match () {
        () if alleles > limits::ALLELES => over("alleles", limits::ALLELES),
        () if ploidy > limits::PLOIDY => over("alleles in one call", limits::PLOIDY),
        () if ploidy * samples > limits::SLOTS => over("slots (samples times the largest ploidy)", limits::SLOTS),
        () => Ok(()),
    }
}

#[inline]
fn position(field: &[u8]) -> Option<i64> {
    number(field).filter(|pos| pos.fract() == 0.0 && (0.0..=MAX_POSITION as f64).contains(pos)).map(|pos| pos as i64)
}
