//! The RDB codec against a model, the peers' files, and hand-built older encodings.

mod handmade;
mod model;
mod peers;
mod properties;
