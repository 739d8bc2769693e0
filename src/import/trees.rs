//! tskit's `.trees` files: a kastore, which is a list of named arrays, holding the node and edge tables.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use crate::error::WithPath;
use crate::{Error, Result};

const MAGIC: &[u8; 8] = b"\x89KAS\r\n\x1a\n";
/// Where tsinfer, bio2zarr and others put an individual's name in its JSON metadata.
const NAME_KEYS: [&str; 6] = ["sample_id", "variant_data_sample_id", "sample", "name", "individual_id", "id"];

/// The arrays of a kastore: each one's type code, offset and length.
struct Store {
    file: File,
    size: u64,
    arrays: HashMap<Vec<u8>, (u8, u64, u64)>,
}

impl Store {
    fn bytes(&self, start: u64, length: u64) -> Option<Vec<u8>> {
        let (mut file, mut bytes) = (&self.file, Vec::new());
        start.checked_add(length).filter(|&end| end <= self.size)?;
        file.seek(SeekFrom::Start(start)).and_then(|_| file.take(length).read_to_end(&mut bytes)).ok().map(|_| bytes)
    }

    /// A header of 64 bytes, and then a descriptor of 64 for each array.
    fn open(file: File) -> Option<Self> {
        let mut store = Self { size: file.metadata().ok()?.len(), file, arrays: HashMap::new() };
        let header = store.bytes(0, 64).filter(|header| header.starts_with(MAGIC) && header[8..10] == [1, 0])?;
        let items = u32::from_le_bytes(header.as_chunks().0[3]).min(1000);
        for descriptor in store.bytes(64, 64 * u64::from(items))?.chunks_exact(64) {
            let [key_start, key_length, start, length] =
                [1, 2, 3, 4].map(|word| u64::from_le_bytes(descriptor.as_chunks().0[word]));
            store.arrays.insert(store.bytes(key_start, key_length.min(100))?, (descriptor[0], start, length));
        }
        Some(store)
    }

    /// An array of one of the type `codes`, whose items are `N` bytes.
    fn array<T, const N: usize>(&self, key: &str, codes: &[u8], decode: fn([u8; N]) -> T) -> Option<Vec<T>> {
        let &(_, start, length) = self.arrays.get(key.as_bytes()).filter(|array| codes.contains(&array.0))?;
        Some(self.bytes(start, length.checked_mul(N as u64)?)?.as_chunks().0.iter().copied().map(decode).collect())
    }

    fn floats(&self, key: &str) -> Option<Vec<f64>> {
        self.array(key, &[9], f64::from_le_bytes)
    }

    /// Ids, flags or offsets. The id −1 becomes `u32::MAX`.
    fn integers(&self, key: &str) -> Option<Vec<u32>> {
        self.array(key, &[4, 5], u32::from_le_bytes)
    }

    fn text(&self, key: &str) -> Option<Vec<u8>> {
        self.array(key, &[0, 1], u8::from_le_bytes)
    }
}

#[derive(Clone, Copy, Debug)]
struct Edge {
    left: f64,
    right: f64,
    parent: u32,
    child: u32,
}

/// At the peak of reading: the four columns and the edges made of them.
const EDGE_BYTES: u64 = 48;
/// A time, flags, an individual and a parent.
const NODE_BYTES: u64 = 20;

/// The genealogies along one chromosome, held in memory.
#[derive(Clone, Debug)]
pub struct TreeSequence {
    times: Vec<f64>,
    /// By left end, and their indices by right end.
    edges: Vec<Edge>,
    by_right: Vec<u32>,
    pub length: f64,
    pub time_units: String,
    /// Each individual's name, if it has one, and its sample nodes. Empty if the samples belong to no individuals.
    pub individuals: Vec<(Option<String>, Vec<u32>)>,
    pub samples: Vec<u32>,
}

impl TreeSequence {
    /// `admit` is told the bytes that reading will take, before any table is read.
    pub fn read_within(path: &Path, admit: impl FnOnce(usize) -> Result<()>) -> Result<Self> {
        let help = "give a file that tskit's dump() wrote; unpack a .tsz with tsunzip";
        let damaged =
            || Error::in_file(&path.to_string_lossy(), "this is not a tskit tree sequence, or it is damaged", help);
        let store = Store::open(File::open(path).at(path)?).ok_or_else(damaged)?;
        let rows = |key: &str| store.arrays.get(key.as_bytes()).map_or(0, |array| array.2.min(store.size));
        admit((rows("edges/left") * EDGE_BYTES + rows("nodes/time") * NODE_BYTES) as usize)?;
        Self::decode(&store).ok_or_else(damaged)
    }

    pub fn read(path: &Path) -> Result<Self> {
        Self::read_within(path, |_| Ok(()))
    }

    fn decode(store: &Store) -> Option<Self> {
        let (times, flags, owners) =
            (store.floats("nodes/time")?, store.integers("nodes/flags")?, store.integers("nodes/individual")?);
        let spans = store.floats("edges/left")?.into_iter().zip(store.floats("edges/right")?);
        let links = store.integers("edges/parent")?.into_iter().zip(store.integers("edges/child")?);
        let mut edges: Vec<Edge> =
            spans.zip(links).map(|((left, right), (parent, child))| Edge { left, right, parent, child }).collect();
        // A parent older than its child also rules out cycles.
        let time = |node: u32| times.get(node as usize).filter(|time| time.is_finite());
        let sound = |edge: &Edge| {
            edge.left < edge.right
                && time(edge.parent).zip(time(edge.child)).is_some_and(|(parent, child)| parent > child)
        };
        if !edges.iter().all(sound) || flags.len() != times.len() || owners.len() != times.len() {
            return None;
        }
        edges.sort_unstable_by(|a, b| a.left.total_cmp(&b.left));
        let mut by_right: Vec<u32> = (0..edges.len() as u32).collect();
        by_right.sort_unstable_by(|&a, &b| edges[a as usize].right.total_cmp(&edges[b as usize].right));

        let samples: Vec<u32> = (0..times.len() as u32).filter(|&node| flags[node as usize] & 1 == 1).collect();
        let mut nodes_of: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        samples.iter().for_each(|&node| nodes_of.entry(owners[node as usize]).or_default().push(node));
        nodes_of.remove(&u32::MAX);
        let metadata =
            store.text("individuals/metadata").zip(store.integers("individuals/metadata_offset")).unwrap_or_default();
        let name = |individual: usize| {
            let span = *metadata.1.get(individual)? as usize..*metadata.1.get(individual + 1)? as usize;
            let json: serde_json::Value = serde_json::from_slice(metadata.0.get(span)?).ok()?;
            NAME_KEYS.iter().find_map(|key| json[key].as_str()).map(String::from)
        };
        Some(Self {
            individuals: nodes_of.into_iter().map(|(individual, nodes)| (name(individual as usize), nodes)).collect(),
            length: *store.floats("sequence_length")?.first()?,
            time_units: store
                .text("time_units")
                .map_or("unknown".into(), |units| String::from_utf8_lossy(&units).into()),
            times,
            edges,
            by_right,
            samples,
        })
    }

    /// The tree before the first coordinate.
    pub fn tree(&self) -> Tree<'_> {
        Tree { sequence: self, parents: vec![u32::MAX; self.times.len()], added: 0, removed: 0 }
    }
}

/// The tree at a coordinate that moves right.
#[derive(Clone, Debug)]
pub struct Tree<'a> {
    sequence: &'a TreeSequence,
    parents: Vec<u32>,
    added: usize,
    removed: usize,
}

impl Tree<'_> {
    /// Moves to a coordinate, which counts from 0, and says whether the tree changed.
    pub fn advance(&mut self, to: f64) -> bool {
        let (TreeSequence { edges, by_right, .. }, before) = (self.sequence, (self.added, self.removed));
        while let Some(edge) =
            by_right.get(self.removed).map(|&edge| edges[edge as usize]).filter(|edge| edge.right <= to)
        {
            self.parents[edge.child as usize] = u32::MAX;
            self.removed += 1;
        }
        while let Some(edge) = edges.get(self.added).filter(|edge| edge.left <= to) {
            if edge.right > to {
                self.parents[edge.child as usize] = edge.parent;
            }
            self.added += 1;
        }
        (self.added, self.removed) != before
    }

    /// Whether the genealogy is known here at all. The flanks of an inferred sequence often have no edge.
    pub fn has_edges(&self) -> bool {
        self.added > self.removed
    }

    /// Whether a node has an ancestor here. A sample with none is missing data to tskit.
    pub fn has_parent(&self, node: u32) -> bool {
        self.parents.get(node as usize).is_some_and(|&parent| parent != u32::MAX)
    }

    /// The time from the younger of two nodes to their common ancestor; `None` if they have none.
    pub fn tmrca(&self, mut a: u32, mut b: u32) -> Option<f64> {
        let time = |node: u32| self.sequence.times.get(node as usize).copied();
        let sampled = time(a)?.min(time(b)?);
        while a != b {
            let younger = if time(a)? < time(b)? { &mut a } else { &mut b };
            *younger = self.parents[*younger as usize];
        }
        Some(time(a)? - sampled)
    }
}
