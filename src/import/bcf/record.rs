//! One record of a BCF. Every length is checked against the record, so no file can cause a panic.

use std::borrow::Cow;

use super::DAMAGED;
use super::header::Meta;
use super::values::{Cursor, Values, decimal};
use crate::import::alleles::{ancestral_allele, upper_case_bases};
use crate::import::call_filter::{Blanks, is_phased_heterozygote};
use crate::import::fields::{Fault, Field, Gatherer, Mode, Present, SampleFields, plain_likelihoods};
use crate::import::phase_sets::PhaseSet;
use crate::import::reader::{Context, Observed};
use crate::import::vcf::check_size;
use crate::import::words::lossy;
use crate::sites::{Calls, MISSING, Record, SiteBuilder, Slot};
use sweeplake_core::kernel::calls::CallWords;
use sweeplake_core::kernel::columns::scan_binary_calls;

pub(super) struct Parser<'a> {
    context: Context<'a>,
    meta: &'a Meta,
    pub builder: SiteBuilder<'a>,
    pub observed: Observed,
    pub gatherer: Gatherer,
    words: Vec<CallWords>,
    slots: Vec<Slot>,
    calls: Calls,
}

impl<'a> Parser<'a> {
    /// `measured` is the number of samples whose depth is being summed: all or none.
    pub fn new(context: Context<'a>, meta: &'a Meta, measured: usize) -> Self {
        Self {
            context,
            meta,
            builder: SiteBuilder::new(context.layout),
            observed: Observed::measuring(measured),
            gatherer: Gatherer::new(context.layout.basis),
            words: Vec::new(),
            slots: Vec::new(),
            calls: Calls::default(),
        }
    }

    /// The bytes after a record's two lengths, of which the first are `shared` by the samples.
    pub fn record(&mut self, bytes: &[u8], shared: usize) -> Result<(), Fault> {
        let Self { context, meta, builder, observed, gatherer, words, slots, calls } = self;
        let site = Site::decode(bytes, shared, meta).ok_or_else(|| ("it is damaged".into(), DAMAGED))?;
        if !context.wants(site.chrom, site.pos) {
            return Ok(());
        }
        let record = Record {
            chrom: site.chrom,
            pos: site.pos,
            id: Some(&*site.id).filter(|id| !matches!(*id, "" | ".")),
            reference: &site.reference,
            alternates: Some(&*site.alternates).filter(|list| !matches!(*list, "" | ".")),
            qual: site.qual,
            filter: Some(&*site.filter).filter(|filter| !filter.is_empty()),
            ancestral: site.ancestral.as_deref(),
            end: site.end,
        };
        let alleles = record.alleles();
        gatherer.start(&record, Present(site.formats.map(|values| values.count > 0)))?;
        let is_plain = context.options.calls.is_lenient() && observed.removed.depths.is_empty();
        if is_plain && gatherer.mode == Mode::Written && alleles >= 2 && site.scan_diploid(words) {
            calls.pack_diploid(meta.samples.len(), words);
            builder.push_calls(&record, calls);
            return Ok(());
        }
        if gatherer.mode != Mode::Skipped {
            site.read_samples(alleles, &meta.samples, *context, gatherer, observed, slots)?;
        }
        if gatherer.gives_up() {
            site.read_samples(alleles, &meta.samples, *context, gatherer, observed, slots)?;
        }
        gatherer.push(&record, slots, calls, *context, &mut observed.removed, builder);
        Ok(())
    }
}

/// `None` if a part is.
fn joined<'a>(mut parts: impl Iterator<Item = Option<Cow<'a, str>>>, separator: char) -> Option<Cow<'a, str>> {
    let first = parts.next().unwrap_or(Some("".into()))?;
    parts.try_fold(first, |mut all, part| {
        all.to_mut().push(separator);
        Some(all + part?)
    })
}

impl Site<'_> {
    /// Fills `words` if every call is diploid, of the first two alleles, and has neither a phase set nor a depth of 0.
    fn scan_diploid(&self, words: &mut Vec<CallWords>) -> bool {
        let [genotypes, depths, sets] = [Field::Gt, Field::Dp, Field::Ps].map(|field| self.formats[field as usize]);
        let has_reads = match depths.kind {
            1 => !depths.bytes.contains(&0),
            2 => !depths.bytes.as_chunks().0.contains(&[0; 2]),
            _ => depths.count == 0,
        };
        has_reads
            && sets.count == 0
            && (genotypes.kind, genotypes.count) == (1, 2)
            && scan_binary_calls(genotypes.bytes, words)
    }

    /// Fills `slots` and the gatherer.
    fn read_samples(
        &self,
        alleles: usize,
        samples: &[String],
        context: Context,
        gatherer: &mut Gatherer,
        observed: &mut Observed,
        slots: &mut Vec<Slot>,
    ) -> Result<(), Fault> {
        let Observed { removed, phase_sets, .. } = observed;
        let [genotypes, depths, qualities, sets, phred] =
            [Field::Gt, Field::Dp, Field::Gq, Field::Ps, Field::Pl].map(|field| self.formats[field as usize]);
        check_size(alleles, genotypes.count, samples.len())?;
        let mode = gatherer.mode;
        let is_plain =
            mode == Mode::Likelihoods && alleles == 2 && phred.count == 3 && context.options.calls.is_lenient();
        let mut blanks = Blanks::default();
        slots.clear();
        for (sample, name) in samples.iter().enumerate() {
            if is_plain
                && let [Some(reference @ 0..), Some(heterozygous @ 0..), Some(alt @ 0..)] =
                    [0, 1, 2].map(|at| phred.integer(3 * sample + at))
                && let Some(found) = plain_likelihoods(
                    [reference, heterozygous, alt].map(|pl| pl as u32),
                    depths.number(sample * depths.count),
                )
            {
                gatherer.uncertain.likelihoods.push(found);
                continue;
            }
            let (first, mut unknown) = (slots.len(), false);
            // An allele is stored as (index + 1) << 1 | phased. A short call is padded with negative marks.
            let codes = (0..genotypes.count)
                .map_while(|copy| genotypes.integer(sample * genotypes.count + copy).filter(|&code| code >= 0));
            for (copy, code) in (0..).zip(codes) {
                let index = (code >> 1) - 1;
                unknown |= index >= alleles as i64;
                let allele = if (0..alleles as i64).contains(&index) { index as u16 } else { MISSING };
                slots.push(Slot { sample: sample as u32, copy, allele, unphased: code & 1 == 0 });
            }
            if slots.len() == first {
                slots.push(Slot { sample: sample as u32, copy: 0, allele: MISSING, unphased: false });
            }
            removed.unknown_allele += u64::from(unknown);
            if sets.count > 0 && is_phased_heterozygote(&slots[first..]) {
                phase_sets.observe(sample, PhaseSet::new(self.chrom, &sets.name(sample)));
            }
            if context.options.calls.fills_blanks() && !unknown && genotypes.count > 0 {
                blanks.fill(&mut slots[first..], depths.number(sample * depths.count));
            }
            if mode != Mode::Written {
                let named = |(problem, help): Fault| (format!("in {name:?}, {problem}"), help);
                gatherer.add(&Column { formats: &self.formats, sample }, slots, first).map_err(named)?;
            }
            if depths.count + qualities.count > 0 && mode != Mode::Reads {
                let [depth, quality] = [depths, qualities].map(|values| values.number(sample * values.count));
                context.options.calls.judge(&mut slots[first..], depth, quality, context.mean_depths, removed);
                gatherer.keep_if_called(&slots[first..]);
            }
        }
        blanks.finish(slots);
        Ok(())
    }
}

struct Site<'a> {
    chrom: &'a str,
    pos: i64,
    qual: Option<f64>,
    id: Cow<'a, str>,
    reference: Cow<'a, str>,
    alternates: Cow<'a, str>,
    filter: Cow<'a, str>,
    ancestral: Option<Cow<'a, str>>,
    end: Option<i64>,
    formats: Formats<'a>,
}

/// The values of each [`Field`].
type Formats<'a> = [Values<'a>; Field::KEYS.len()];

/// One sample's values.
struct Column<'a> {
    formats: &'a Formats<'a>,
    sample: usize,
}

impl SampleFields for Column<'_> {
    fn append(&self, field: Field, out: &mut Vec<f64>) {
        let values = &self.formats[field as usize];
        out.extend((self.sample * values.count..).take(values.count).map_while(|index| values.element(index)));
    }
}

impl<'a> Site<'a> {
    fn decode(bytes: &'a [u8], shared: usize, meta: &'a Meta) -> Option<Self> {
        let (mut site, mut individual) = (Cursor(&bytes[..shared]), Cursor(&bytes[shared..]));
        let [chrom, pos, _length, qual, alleles_infos, formats_samples] = [(); 6].map(|()| site.word());
        let (alleles_infos, formats_samples) = (alleles_infos?, formats_samples?);
        let (formats, samples) = (formats_samples >> 24, (formats_samples & 0xff_ffff) as usize);
        let id = lossy(site.values(1)?.text());
        let mut allele = || Some(upper_case_bases(site.values(1)?.text())).filter(|allele| !allele.contains(','));
        let others = (alleles_infos >> 16).checked_sub(1)?;
        let reference = allele()?;
        let alternates = joined((0..others).map(|_| allele()), ',')?;
        let filters = site.values(1)?;
        let filters = (0..filters.count).map_while(|i| filters.integer(i).filter(|&key| key >= 0));
        let filter = joined(filters.map(|key| Some(meta.keys.names.get(&key)?.into())), ';')?;
        let keys = &meta.wanted;
        let mut ancestral = None;
        let mut end = None;
        let mut fields = Formats::default();
        for _ in 0..alleles_infos & 0xffff {
            let (key, values) = (site.values(1)?.integer(0)?, site.values(1)?);
            if Some(key) == keys.aa {
                ancestral = ancestral_allele(values.text());
            } else if Some(key) == keys.end {
                end = values.integer(0).filter(|&end| end >= 0);
            }
        }
        for _ in 0..formats {
            let (key, values) = (individual.values(1)?.integer(0)?, individual.values(samples)?);
            if let Some(field) = keys.formats.iter().position(|&known| known == Some(key)) {
                fields[field] = values;
            }
        }
        let sound = formats == 0 || samples == meta.samples.len();
        Some(Self {
            chrom: meta.contigs.names.get(&chrom?.into())?,
            // Positions count from 0, and −1 stands for a telomere.
            pos: pos.filter(|_| sound)?.wrapping_add(1).into(),
            qual: decimal(qual?),
            id,
            reference,
            alternates,
            filter,
            ancestral,
            end,
            formats: fields,
        })
    }
}
