//! The bodies of Parquet's data pages, version 1. The library frames them, and writes the schema and the footer.
//!
//! Its own encoder takes value after value through levels, a hash table and a run-length coder, which was a third of
//! an import, and its decoder of lists is as slow. These work on whole arrays.

mod delta;
mod dictionary;
mod encode;
mod hybrid;
mod lists;

pub(super) use encode::{Chunk, encode};
pub(super) use lists::decode_lists;
