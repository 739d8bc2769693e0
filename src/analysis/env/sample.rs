//! Evenly spaced samples of each ascertainment panel's control sites.

use std::iter::Peekable;

use indicatif::ProgressBar;

use super::Design;
use super::scorer::{Frequencies, Role};
use crate::engine::Context;
use crate::method::bayenv::{Counts, is_polymorphic};
use crate::method::cline::{Place, is_common};
use crate::session::plural;
use crate::table::{Columns, UNPLACED};
use crate::{Error, Result};
use sweeplake_core::kernel::summary::thin;

/// A fit takes at most this many sites, evenly spaced by rank, which thins linkage as far as the data allow.
pub(super) const FITTED_SITES: u64 = 10_000;

#[derive(Clone, Debug)]
pub(super) struct Site {
    /// As in the column `site`.
    pub id: i64,
    pub place: Place,
    pub counts: Vec<(u32, u32)>,
}

/// One panel's control sites, in the order of the genome.
#[derive(Clone, Debug)]
pub(super) struct Sample {
    pub polymorphic: Vec<Site>,
    /// Drawn apart from those, since most of a genome's sites are too rare for a p-value.
    pub common: Vec<Site>,
}

/// A panel's sites. Each kind is a part of the one before.
#[derive(Clone, Copy, Debug, Default)]
struct Totals {
    polymorphic: u64,
    controls: u64,
    common: u64,
}

/// Keeps the offered sites whose ranks are wanted.
struct Picker<Ranks: Iterator> {
    wanted: Peekable<Ranks>,
    offered: u64,
    kept: Vec<Site>,
}

impl<Ranks: Iterator<Item = u64>> Picker<Ranks> {
    fn new(wanted: Ranks) -> Self {
        Self { wanted: wanted.peekable(), offered: 0, kept: Vec::new() }
    }

    fn offer(&mut self, site: impl FnOnce() -> Site) {
        self.kept.extend(self.wanted.next_if_eq(&self.offered).map(|_| site()));
        self.offered += 1;
    }
}

impl Design {
    /// Of each panel, at most `limit` polymorphic sites and [`FITTED_SITES`] common ones; `None` if it has neither.
    pub(super) fn sample_sites(&self, cx: &Context, limit: u64) -> Result<Vec<Option<Sample>>> {
        let mut totals = vec![Totals::default(); self.panel_names().len()];
        self.each_polymorphic(cx, |role, _, _, _, is_common| {
            let total = &mut totals[role.panel];
            total.polymorphic += 1;
            total.controls += u64::from(role.control);
            total.common += u64::from(role.control && is_common);
        })?;
        self.check_lists(cx, &totals)?;

        let mut polymorphic: Vec<_> = totals.iter().map(|total| Picker::new(thin(total.controls, limit))).collect();
        let mut common: Vec<_> = totals.iter().map(|total| Picker::new(thin(total.common, FITTED_SITES))).collect();
        self.each_polymorphic(cx, |role, id, place, counts, is_common| {
            let site = || Site { id, place, counts: counts.to_vec() };
            if role.control {
                polymorphic[role.panel].offer(site);
            }
            if role.control && is_common {
                common[role.panel].offer(site);
            }
        })?;
        let samples = polymorphic.into_iter().zip(common);
        let samples =
            samples.map(|(polymorphic, common)| Sample { polymorphic: polymorphic.kept, common: common.kept });
        Ok(samples.zip(totals).map(|(sample, total)| (total.polymorphic > 0).then_some(sample)).collect())
    }

    /// `visit` is told a site's role, number, place and counts, and whether it is common.
    fn each_polymorphic(
        &self,
        cx: &Context,
        mut visit: impl FnMut(Role, i64, Place, &Counts, bool) + Send,
    ) -> Result<()> {
        let frequencies = Frequencies::new(cx.selection, self);
        let read = |batch| {
            let counts = frequencies.read(&batch)?.0;
            let common: Vec<bool> = counts.chunks_exact(frequencies.populations.len()).map(is_common).collect();
            Ok((counts, common, frequencies.roles(&batch)?, batch))
        };
        let columns = [vec!["site"], frequencies.columns()].concat();
        let mut last_chrom = String::new();
        let mut contig = 0;
        cx.read(&columns, &ProgressBar::hidden(), read, |(counts, common, roles, batch)| {
            let ids = batch.integers("site")?;
            let chroms = batch.texts("chrom")?;
            let positions = batch.integers("pos")?;
            let sites = counts.chunks_exact(frequencies.populations.len()).enumerate();
            for (row, counts) in sites.filter(|(_, counts)| is_polymorphic(counts)) {
                if chroms.value(row) != last_chrom || last_chrom == UNPLACED {
                    chroms.value(row).clone_into(&mut last_chrom);
                    contig += 1;
                }
                visit(roles[row], ids[row], Place { contig, pos: positions[row] }, counts, common[row]);
            }
            Ok(())
        })
    }

    /// A list that names none of the sites must not pass for one that was used.
    fn check_lists(&self, cx: &Context, totals: &[Totals]) -> Result<()> {
        if totals.iter().all(|total| total.polymorphic == 0) {
            return Err(Error::Unsupported("no site is polymorphic".into()));
        }
        let help = "list sites by their ID, or by chromosome and position, as the table `variants` has them";
        let listed: u64 = totals[1..].iter().map(|total| total.polymorphic).sum();
        if let Some(list) = self.panels.as_ref() {
            if listed == 0 {
                return Err(Error::in_file(&list.name, "it names none of the polymorphic sites", help));
            }
            cx.notice(format!(
                "{} are in a panel; {} in none form one of their own",
                plural(listed, "polymorphic site"),
                totals[0].polymorphic
            ));
        }
        let Some(list) = &self.controls else { return Ok(()) };
        if let Some((name, _)) =
            self.panel_names().iter().zip(totals).find(|(_, total)| total.polymorphic > 0 && total.controls == 0)
        {
            let place = self
                .panels
                .as_ref()
                .map(|_| name.map_or(" outside the panels".into(), |name| format!(" of the panel {name:?}")));
            return Err(Error::in_file(
                &list.name,
                format!("it names none of the polymorphic sites{}", place.unwrap_or_default()),
                help,
            ));
        }
        cx.notice(format!(
            "{} are controls",
            plural(totals.iter().map(|total| total.controls).sum::<u64>(), "polymorphic site")
        ));
        Ok(())
    }
}
