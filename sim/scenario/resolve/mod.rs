//! From a file's tables to the keys of each component in one variant: parameters, overlays, `like`, presets
//! and late deployments are applied, and no value is read yet.

mod callers;
pub mod config;
mod deploy;
pub mod document;
pub mod keys;
pub mod needs;
pub mod observed;
pub mod param;
pub mod preset;
mod setting;
pub mod spec;
mod synonyms;
pub mod system;
pub mod vocabulary;
mod when;
pub mod wildcard;
