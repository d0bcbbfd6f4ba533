//! `PATH=VALUE` as typed on a command line, where nobody quotes a duration.

use toml::de::DeValue;

use super::node::{Converter, Data, File, MAX_DEPTH, Node, Place, Role, quoted};
use crate::scenario::Result;

#[derive(Clone, Debug)]
pub struct Assignment {
    pub path: Vec<String>,
    pub value: Node,
}

impl Assignment {
    pub fn parse(origin: &str, text: &str) -> Result<Assignment> {
        let file = File::new(origin, text, Role::Argument);
        let Some((path, value)) = file.text.split_once('=') else {
            let error = file.whole().error("expected PATH=VALUE");
            return Err(error.help("for example, worker.api.replicas=4"));
        };
        let key = file.place(0..path.len());
        let at = file.place(path.len() + 1..file.text.len());
        let path: Vec<String> = path.split('.').map(|part| part.trim().to_owned()).collect();
        if path.len() > MAX_DEPTH || path.iter().any(String::is_empty) {
            return Err(key.error("expected a path such as worker.api.replicas"));
        }
        Ok(Assignment { path, value: Node { key, ..typed_value(value, &at)? } })
    }

    /// The value as a file would hold it, less the first `skip` keys of the path.
    pub fn tree(&self, skip: usize) -> Node {
        self.value.clone().nested(self.path[skip..].iter().map(String::as_str))
    }
}

/// A TOML value whose strings need no quotes.
pub fn typed_value(text: &str, at: &Place) -> Result<Node> {
    let text = text.trim();
    let toml = if text.starts_with(['[', '{']) { quote_words(text) } else { text.to_owned() };
    match DeValue::parse(&toml) {
        Ok(_) if text.starts_with('+') => Ok(Node::new(Data::Text(text.into()), at)),
        Ok(value) => Converter { place: &|_| at.clone() }.node(0..0, &value, 0, false),
        Err(_) if text.is_empty() => Err(at.error("expected a value").help("`none` unsets a key")),
        Err(error) if text.starts_with(['[', '{', '"']) => Err(at.error(error.message())),
        Err(_) => Ok(Node::new(Data::Text(text.into()), at)),
    }
}

/// Turns `{exponential=10ms}` into `{exponential="10ms"}`.
fn quote_words(mut text: &str) -> String {
    let mut toml = String::new();
    while !text.trim().is_empty() {
        text = text.trim_start();
        let quote = text.chars().next().filter(|c| "\"'".contains(*c));
        let inside = quote.and_then(|quote| text[1..].find(quote)).map_or(0, |length| length + 2);
        let end = text[inside..].find(['[', ']', '{', '}', ',', '=']);
        let (word, rest) = text.split_at(end.map_or(text.len(), |length| inside + length));
        let word = word.trim();
        let as_it_is = word.is_empty() || rest.starts_with('=') || DeValue::parse(word).is_ok();
        toml += &if as_it_is { word.to_owned() } else { quoted(word) };
        let (mark, rest) = rest.split_at(rest.len().min(1));
        toml += mark;
        text = rest;
    }
    toml
}
