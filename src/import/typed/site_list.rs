//! Lists of sites, by ID or by position, perhaps each with a label: controls and ascertainment panels.

use std::collections::BTreeMap;
use std::path::Path;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128};

use super::intervals::Names;
use super::numbers::whole_number;
use super::sheet::{Row, Sheet};
use crate::lake::{ContigIndex, fingerprint};
use crate::region::Mask;
use crate::table::UNPLACED;
use crate::{Error, Result};

const MAX_LABELS: usize = 100;
const MAX_SITES: usize = 50_000_000;
const ID_HEADINGS: &[&str] = &["id", "snp", "snpid", "rsid", "marker", "mrk", "locus", "variant", "name"];
const CHROM_HEADINGS: &[&str] = &["chrom", "chr", "chromosome", "contig", "scaffold"];
const POS_HEADINGS: &[&str] = &["pos", "position", "bp"];
const LABEL_HEADINGS: &[&str] = &["panel", "ascertainment", "set", "group"];

#[derive(Clone, Debug, Default)]
pub struct SiteList {
    /// The file's.
    pub name: String,
    /// In alphabetical order.
    pub labels: Vec<String>,
    /// The digest of each ID or position, and its label, sorted. Digests keep ten million sites in 160 MB.
    sites: Vec<[u64; 2]>,
    regions: Mask,
}

fn position_key(chrom: &str, pos: i64) -> u64 {
    xxh3_64_with_seed(chrom.as_bytes(), pos as u64 ^ 1 << 63)
}

impl SiteList {
    /// The label of a listed site. A locus with neither ID nor position is listed by its number.
    pub fn find(&self, id: Option<&str>, chrom: &str, pos: i64) -> Option<usize> {
        let label =
            |key: u64| Some(self.sites[self.sites.binary_search_by_key(&key, |site| site[0]).ok()?][1] as usize);
        let number = (id.is_none() && chrom == UNPLACED).then(|| pos.to_string());
        // VCF joins a record's IDs with semicolons.
        let mut names = id.into_iter().flat_map(|id| id.split(';').chain([id])).chain(number.as_deref());
        names
            .find_map(|name| label(xxh3_64(name.as_bytes())))
            .or_else(|| label(position_key(chrom, pos)))
            .or_else(|| self.regions.get(chrom)?.contains(pos).then_some(0))
    }

    pub fn fingerprint(&self) -> String {
        fingerprint(&(&self.labels, xxh3_128(bytemuck::cast_slice(&self.sites)).to_string(), &self.regions))
    }
}

/// The columns that a table's rows use.
#[derive(Clone, Copy)]
struct Layout {
    /// Of the ID, or of the chromosome.
    name: usize,
    pos: Option<usize>,
    label: Option<usize>,
}

impl Layout {
    fn of_header(row: &Row, labelled: bool) -> Option<Self> {
        let placed = row.heading(CHROM_HEADINGS).zip(row.heading(POS_HEADINGS));
        let (name, pos) =
            placed.map(|(chrom, pos)| (chrom, Some(pos))).or_else(|| Some((row.heading(ID_HEADINGS)?, None)))?;
        let other = (0..row.cells.len()).rfind(|&column| column != name && Some(column) != pos);
        let label = if labelled { Some(row.heading(LABEL_HEADINGS).or(other)?) } else { None };
        Some(Self { name, pos, label })
    }
}

/// Each line names a site by its ID, by chromosome and position, or as `chrom:pos`, and then its label if `labelled`.
/// With a header, the columns may be in any order. A list without labels may also be a `.bed` file.
pub fn read_site_list(path: &Path, contigs: &ContigIndex, labelled: bool) -> Result<SiteList> {
    let mut list = SiteList { name: path.to_string_lossy().into(), ..SiteList::default() };
    if !labelled && list.name.to_lowercase().trim_end_matches(".gz").ends_with(".bed") {
        return Ok(SiteList { regions: super::read_bed(path, contigs)?, ..list });
    }
    let mut sheet =
        Sheet::open(
            path,
            1000,
            |cells| {
                if cells.len() < 2 { 0 } else { 1 + usize::from(contigs.place(&cells[0]).is_some()) }
            },
        )?;
    let mut start: Vec<Row> = sheet.by_ref().take(100).collect::<Result<_>>()?;
    let header = start
        .iter()
        .take(10)
        .enumerate()
        .filter_map(|(at, row)| Some((at, Layout::of_header(row, labelled)?)))
        .next_back();
    start.drain(..header.map_or(0, |(at, _)| at + 1));
    start.retain(|row| !row.is_comment());
    // A title may be of any width, so the last of the first rows shows the table's.
    let Some(last) = start.last() else {
        return Err(Error::in_file(&list.name, "it lists no site", "check that this is the right file"));
    };
    let (width, shape) = (
        last.cells.len(),
        if labelled {
            "an ID and a panel, or a chromosome, a position and a panel"
        } else {
            "an ID, or a chromosome and a position"
        },
    );
    let help = format!("write {shape} on each line, or add a header that names the columns");
    let layout = match (header, width.saturating_sub(usize::from(labelled))) {
        (Some((_, layout)), _) => layout,
        (None, used @ (1 | 2)) => Layout { name: 0, pos: (used == 2).then_some(1), label: labelled.then_some(used) },
        _ => {
            return Err(sheet.fault(
                last,
                format!("the line has {width} cells"),
                help + if labelled { "" } else { "; name a BED file .bed" },
            ));
        }
    };

    let (mut names, mut placed, mut labels) = (Names::new(contigs), false, BTreeMap::<String, u64>::new());
    for row in start.into_iter().map(Ok).chain(sheet.by_ref()) {
        let row = row?;
        let fault = |problem: &str, help: &str| Error::at_line(&list.name, row.line, problem, help);
        let (name, label) = (row.cell(layout.name), layout.label.map_or("-", |column| row.cell(column)));
        let pos = layout.pos.map(|column| whole_number(row.cell(column)));
        if row.is_comment()
            || name.is_empty()
            || label.is_empty()
            || pos == Some(None)
            || (header.is_none() && row.cells.len() != width)
        {
            if row.is_comment() || (header.is_none() && list.sites.is_empty()) {
                continue;
            }
            return Err(fault("the line does not name a site as the others do", &help));
        }
        if !labels.contains_key(label) {
            let plain = |label: &str| label.trim_matches(['.', ' ']).to_lowercase();
            if let Some(other) = labels.keys().find(|other| plain(other) == plain(label)) {
                return Err(fault(
                    &format!("the panel {label:?} is nearly the same as {other:?}"),
                    "spell them alike, or further apart",
                ));
            }
            labels.insert(label.into(), labels.len() as u64);
        }
        if labels.len() > MAX_LABELS || list.sites.len() > MAX_SITES {
            return Err(fault(
                &format!("there are more than {MAX_LABELS} panels or {MAX_SITES} sites"),
                "check that this is the right file",
            ));
        }
        let joined =
            name.rsplit_once(':').and_then(|(chrom, pos)| contigs.place(chrom).and(Some((chrom, whole_number(pos)?))));
        if let Some(pos) = pos.flatten() {
            placed = true;
            list.sites.extend(names.has(name).then(|| [position_key(name, pos), labels[label]]));
        } else {
            let keys =
                joined.map(|(chrom, pos)| position_key(chrom, pos)).into_iter().chain([xxh3_64(name.as_bytes())]);
            list.sites.extend(keys.map(|key| [key, labels[label]]));
        }
    }
    if placed {
        names.finish(&list.name)?;
    }
    let mut places = vec![0; labels.len()];
    (0..).zip(labels.values()).for_each(|(place, &label)| places[label as usize] = place);
    list.sites.iter_mut().for_each(|site| site[1] = places[site[1] as usize]);
    list.labels = labels.into_keys().collect();
    list.sites.sort_unstable();
    list.sites.dedup();
    if let Some(pair) = list.sites.windows(2).find(|pair| pair[0][0] == pair[1][0]) {
        let [first, second] = [0, 1].map(|at| &list.labels[pair[at][1] as usize]);
        return Err(Error::in_file(
            &list.name,
            format!("a site is in both the panels {first:?} and {second:?}"),
            "give each site one panel",
        ));
    }
    Ok(list)
}
