//! The FORMAT fields of VCF and BCF that stand in for GT: likelihoods, dosages and reads.

use super::call_filter::{CallFilter, Removed};
use super::limits;
use super::probe::Probe;
use super::reader::Context;
use crate::method::likelihoods::Likelihoods;
use crate::sites::{Alleles, Basis, Calls, Dosage, MISSING, Record, SiteBuilder, Slot, Uncertain};

/// A problem and its remedy.
pub(super) type Fault = (String, &'static str);

/// The FORMAT fields that are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Gt,
    Dp,
    Gq,
    Ps,
    Pl,
    Gl,
    Ad,
    /// VarScan's and PoolSNP's reads of REF, beside which AD has only those of ALT.
    Rd,
    /// freebayes's reads of REF, and of each ALT.
    Ro,
    Ao,
    Ds,
    Gp,
}

impl Field {
    pub const ALL: [Self; 12] = {
        use Field::*;
        [Gt, Dp, Gq, Ps, Pl, Gl, Ad, Rd, Ro, Ao, Ds, Gp]
    };
    /// In the same order.
    pub const KEYS: [&str; 12] = ["GT", "DP", "GQ", "PS", "PL", "GL", "AD", "RD", "RO", "AO", "DS", "GP"];
    pub const OF_READS: [Self; 2] = [Self::Ad, Self::Ao];
    pub const OF_LIKELIHOODS: [Self; 4] = [Self::Pl, Self::Gl, Self::Ad, Self::Ao];
    pub const OF_DOSAGES: [Self; 2] = [Self::Ds, Self::Gp];
}

/// The fields that a record has.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Present(pub [bool; Field::KEYS.len()]);

impl Present {
    #[inline]
    pub fn has(self, field: Field) -> bool {
        self.0[field as usize]
    }

    pub fn has_any(self, fields: &[Field]) -> bool {
        fields.iter().any(|&field| self.has(field))
    }
}

/// One sample's part of a record.
pub(super) trait SampleFields {
    /// Appends a field's values, with NaN for each that is missing.
    fn append(&self, field: Field, values: &mut Vec<f64>);
}

/// Turns a sample's fields into what they say. It holds only scratch space.
#[derive(Debug, Default)]
pub(super) struct Decoder {
    values: Vec<f64>,
}

impl Decoder {
    /// `None` if any value is missing.
    fn whole(&mut self, sample: &impl SampleFields, field: Field) -> Option<&mut [f64]> {
        self.values.clear();
        sample.append(field, &mut self.values);
        (!self.values.is_empty() && !self.values.iter().any(|value| value.is_nan())).then_some(&mut self.values)
    }

    pub fn depth(&mut self, sample: &impl SampleFields) -> Option<f64> {
        self.whole(sample, Field::Dp).map(|values| values[0])
    }

    /// PL, or else GL on its scale.
    pub fn phred(&mut self, sample: &impl SampleFields) -> Option<&[f64]> {
        if self.whole(sample, Field::Pl).is_none() {
            self.whole(sample, Field::Gl)?.iter_mut().for_each(|value| *value *= -10.0);
        }
        Some(&self.values)
    }

    /// The reads of each allele, with 0 for one that is missing; empty if all are. A faulty file may have too few.
    pub fn reads(&mut self, sample: &impl SampleFields, alleles: usize) -> &[f64] {
        for [reference, others] in [[Field::Rd, Field::Ad], [Field::Ro, Field::Ao]] {
            self.values.clear();
            sample.append(reference, &mut self.values);
            let has_reference = self.values.len() == 1;
            sample.append(others, &mut self.values);
            // Beside RD, AD may yet list every allele. An invariant record has `.` for its others.
            if has_reference && self.values.len() == alleles + 1 {
                self.values.remove(usize::from(self.values[1].is_nan()));
            }
            if self.values.iter().any(|reads| !reads.is_nan()) {
                self.values.iter_mut().filter(|reads| reads.is_nan()).for_each(|reads| *reads = 0.0);
                return &self.values;
            }
        }
        &[]
    }

    /// Of the first two alleles, from PL, GL or the reads; `None` without them, or for a polyploid.
    pub fn likelihoods(&mut self, sample: &impl SampleFields, alleles: usize, call: &[Slot]) -> Option<Likelihoods> {
        let depth = self.depth(sample);
        match self.phred(sample) {
            Some(all @ &[reference, heterozygous, alt, ..]) if all.len() == alleles * (alleles + 1) / 2 => {
                return Some(Likelihoods::from_phred([reference, heterozygous, alt], depth));
            }
            Some(all @ &[reference, alt, ..]) if all.len() == alleles => {
                return Some(Likelihoods::from_phred([reference, reference.min(alt), alt], depth).haploid());
            }
            _ => {}
        }
        let all @ &[reference, alt, ..] = self.reads(sample, alleles) else { return None };
        let found = Likelihoods::from_reads(reference, alt);
        (all.len() == alleles && call.len() <= 2 && reference.min(alt) >= 0.0)
            .then(|| if is_haploid(call) { found.haploid() } else { found })
    }

    /// A diploid's copies of the one ALT, from DS or GP.
    pub fn dosage(&mut self, sample: &impl SampleFields) -> Option<f64> {
        if let Some(&mut [dosage]) = self.whole(sample, Field::Ds) {
            return Some(dosage).filter(|dosage| (-0.01..=2.01).contains(dosage));
        }
        let &mut [none, one, two] = self.whole(sample, Field::Gp)? else { return None };
        // Before VCF 4.3, GP was on the phred scale.
        let is_phred = none + one + two > 1.5;
        let [none, one, two] = [none, one, two].map(|gp| if is_phred { 10f64.powf(gp / -10.0) } else { gp });
        Some((one + 2.0 * two) / (none + one + two)).filter(|dosage| (0.0..=2.0).contains(dosage))
    }

    /// The alleles of the likeliest genotype: none if the sample has no reads, and `None` if its fields do not say.
    fn likeliest(&mut self, sample: &impl SampleFields, alleles: usize, call: &[Slot]) -> Option<Vec<usize>> {
        if let Some(phred) = self.phred(sample).filter(|_| alleles >= 2) {
            let best = (0..phred.len()).min_by(|&a, &b| phred[a].total_cmp(&phred[b]))?;
            // The genotype j/k is at k (k + 1) / 2 + j (VCF 4.3, section 1.6.2).
            let second = (0..alleles).rfind(|k| k * (k + 1) / 2 <= best)?;
            return match phred.len() {
                _ if phred.iter().all(|&other| other == phred[best]) => Some(Vec::new()),
                count if count == alleles => Some(vec![best]),
                count if count == alleles * (alleles + 1) / 2 => Some(vec![best - second * (second + 1) / 2, second]),
                _ => None,
            };
        }
        if alleles != 2 {
            return None;
        }
        let genotype = match self.dosage(sample) {
            Some(dosage) => Dosage::new(dosage).likeliest(),
            None => self.likelihoods(sample, alleles, call)?.likeliest(),
        };
        Some(genotype.into_iter().flat_map(diploid).collect())
    }
}

/// The quick way for a diploid's PL where no filter is set. `None` if its depth is 0 and yet it has a genotype.
#[inline]
pub(super) fn plain_likelihoods(phred: [u32; 3], depth: Option<f64>) -> Option<Likelihoods> {
    let least = phred[0].min(phred[1]).min(phred[2]);
    let found = match depth {
        Some(depth) => Likelihoods { phred: phred.map(|pl| (pl - least).min(255) as u8), depth: (depth + 0.5) as u8 },
        None => Likelihoods::from_phred(phred.map(f64::from), None),
    };
    (!((found.depth == 0) & found.is_informative())).then_some(found)
}

/// The alleles of a genotype with this many copies of ALT.
fn diploid(genotype: usize) -> [usize; 2] {
    [genotype / 2, genotype.min(1)]
}

fn is_haploid(call: &[Slot]) -> bool {
    matches!(call, [only] if only.allele != MISSING)
}

/// The copies of ALT in a whole diploid call of the first two alleles, or twice those of a haploid one.
fn genotype(call: &[Slot]) -> Option<usize> {
    let alt: usize = call.iter().map(|slot| usize::from(slot.allele)).sum();
    call.iter().all(|slot| slot.allele < 2).then(|| alt * 2 / call.len())
}

/// How one record is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Mode {
    /// By its GT alone.
    #[default]
    Written,
    /// As calls, which are the likeliest genotypes wherever the fields say.
    Likeliest,
    Likelihoods,
    Dosages,
    Reads,
    /// Only to learn what kind of file this is.
    Probe,
    /// Not at all, since it would tell the probe nothing.
    Skipped,
}

/// Collects what the samples of one record have besides GT.
#[derive(Debug, Default)]
pub(super) struct Gatherer {
    basis: Basis,
    pub probe: Option<Probe>,
    pub mode: Mode,
    alleles: usize,
    decoder: Decoder,
    pub uncertain: Uncertain,
    /// Each allele's reads, pool after pool.
    pub reads: Vec<i32>,
    met_polyploid: bool,
}

impl Gatherer {
    pub fn new(basis: Basis) -> Self {
        Self { basis, ..Self::default() }
    }

    /// Whether it is a probe's, which has seen enough.
    pub fn is_done(&self) -> bool {
        self.probe.as_ref().is_some_and(Probe::is_done)
    }

    /// Chooses the next record's mode.
    #[inline]
    pub fn start(&mut self, record: &Record, present: Present) -> Result<(), Fault> {
        self.mode = Mode::Written;
        if self.basis.is_calls() && self.probe.is_none() && present.has(Field::Gt) {
            return Ok(());
        }
        self.alleles = record.alleles();
        self.uncertain.clear();
        self.reads.clear();
        let others = record.alternates.into_iter().flat_map(|list| list.split(','));
        let is_biallelic = self.alleles >= 2 && others.skip(1).all(Alleles::is_placeholder);
        if let Some(probe) = &mut self.probe {
            self.mode = if probe.start(record, present, is_biallelic) { Mode::Probe } else { Mode::Skipped };
            return Ok(());
        }
        self.mode = match self.basis {
            Basis::Reads if self.alleles > 1 && !present.has_any(&Field::OF_READS) => {
                return Err((
                    "the record has no AD, and so no reads of its pools".into(),
                    "call with the reads of each allele, as by `bcftools mpileup -a AD`",
                ));
            }
            Basis::Reads => Mode::Reads,
            Basis::Likelihoods if is_biallelic && present.has_any(&Field::OF_LIKELIHOODS) => Mode::Likelihoods,
            Basis::Dosages if self.alleles == 2 && present.has_any(&Field::OF_DOSAGES) => Mode::Dosages,
            Basis::Dosages if present.has(Field::Gt) => Mode::Written,
            _ if present.has_any(&Field::OF_LIKELIHOODS) || present.has_any(&Field::OF_DOSAGES) => Mode::Likeliest,
            _ => Mode::Written,
        };
        Ok(())
    }

    /// Takes the next sample, whose call is `slots[first..]`. It may put another call there, for the filters to judge.
    pub fn add(&mut self, sample: &impl SampleFields, slots: &mut Vec<Slot>, first: usize) -> Result<(), Fault> {
        let call = &slots[first..];
        let likeliest = match self.mode {
            Mode::Written | Mode::Skipped => return Ok(()),
            Mode::Reads => return self.add_reads(sample),
            Mode::Probe => {
                self.probe.iter_mut().for_each(|probe| probe.add(&mut self.decoder, sample, self.alleles, call));
                return Ok(());
            }
            Mode::Likeliest => {
                let mut alleles = self.decoder.likeliest(sample, self.alleles, call);
                // One read shows one gene copy.
                if self.basis == Basis::Likelihoods && self.decoder.depth(sample) == Some(1.0) {
                    alleles
                        .iter_mut()
                        .flat_map(|alleles| alleles.get_mut(1))
                        .for_each(|second| *second = MISSING.into());
                }
                alleles.into_iter().for_each(|alleles| replace(slots, first, &alleles));
                return Ok(());
            }
            Mode::Likelihoods => {
                let found = self.decoder.likelihoods(sample, self.alleles, call).unwrap_or_else(|| {
                    let certain = genotype(call).map(|alt| Likelihoods::certain(alt, self.decoder.depth(sample)));
                    certain.map(|own| if call.len() == 1 { own.haploid() } else { own }).unwrap_or_default()
                });
                self.uncertain.likelihoods.push(found);
                found.likeliest()
            }
            Mode::Dosages => {
                let found = self.decoder.dosage(sample).map(|alt| if is_haploid(call) { 2.0 * alt } else { alt });
                let found = found.or_else(|| genotype(call).map(|alt| alt as f64));
                let found = found.map_or(Dosage::MISSING, Dosage::new);
                self.uncertain.dosages.push(found);
                found.likeliest()
            }
        };
        self.met_polyploid |= call.len() > 2;
        replace(slots, first, &likeliest.map_or([MISSING.into(); 2], diploid));
        Ok(())
    }

    /// Takes the last sample's call again, once the filters have judged it.
    #[inline]
    pub fn keep_if_called(&mut self, call: &[Slot]) {
        if matches!(self.mode, Mode::Likelihoods | Mode::Dosages) && call[0].allele == MISSING {
            self.uncertain.likelihoods.last_mut().into_iter().for_each(|own| own.phred = [0; 3]);
            self.uncertain.dosages.last_mut().into_iter().for_each(|own| *own = Dosage::MISSING);
        }
    }

    /// Whether the record must be read again, by its GT, since a call is polyploid.
    #[inline]
    pub fn gives_up(&mut self) -> bool {
        if self.met_polyploid {
            self.mode = Mode::Written;
        }
        std::mem::take(&mut self.met_polyploid)
    }

    fn add_reads(&mut self, sample: &impl SampleFields) -> Result<(), Fault> {
        let end = self.reads.len() + self.alleles;
        let reads = self.decoder.reads(sample, self.alleles);
        if !reads.is_empty() && reads.len() != self.alleles {
            return Err((
                format!("the reads are of {} alleles, and the record has {}", reads.len(), self.alleles),
                "give each allele's reads in AD, or the reference's in RD and the others' in AD",
            ));
        }
        if !reads.iter().all(|reads| reads.fract() == 0.0 && (0.0..=limits::COUNT.into()).contains(reads)) {
            return Err((format!("the reads are not counts from 0 to {}", limits::COUNT), "correct the record"));
        }
        self.reads.extend(reads.iter().map(|&reads| reads as i32));
        self.reads.resize(end, 0);
        Ok(())
    }

    /// Adds the record to a batch: what was gathered, or else the `slots` of every sample. `calls` is scratch space.
    pub fn push(
        &mut self,
        record: &Record,
        slots: &[Slot],
        calls: &mut Calls,
        context: Context,
        removed: &mut Removed,
        builder: &mut SiteBuilder,
    ) {
        match self.mode {
            Mode::Written | Mode::Likeliest => {
                calls.pack(context.layout.file_samples(), slots);
                builder.push_calls(record, calls);
            }
            Mode::Likelihoods | Mode::Dosages => builder.push_uncertain(record, &self.uncertain),
            Mode::Reads => builder.push_counts(record, self.filtered_reads(&context.options.calls, removed)),
            Mode::Probe | Mode::Skipped => {}
        }
    }

    /// The record's reads, less those of pools whose depth is out of range.
    pub fn filtered_reads(&mut self, filter: &CallFilter, removed: &mut Removed) -> &[i32] {
        filter.judge_pools(&mut self.reads, self.alleles, removed);
        &self.reads
    }
}

/// Makes `slots[first..]` an unphased call of these alleles, or a missing one if there are none.
fn replace(slots: &mut Vec<Slot>, first: usize, alleles: &[usize]) {
    let sample = slots[first].sample;
    let alleles = if alleles.is_empty() { &[MISSING as usize; 2] } else { alleles };
    slots.truncate(first);
    slots.extend((0..).zip(alleles).map(|(copy, &allele)| Slot {
        sample,
        copy,
        allele: allele as u16,
        unphased: true,
    }));
}
