//! XML files. No entity or address is ever fetched.

use super::Error;
use super::source::{decode, read_bytes};
use encoding_rs::{Encoding, UTF_8};
use roxmltree::{Document, Node, ParsingOptions};
use std::path::Path;

/// The most text in an XML file, and the most nodes.
const LIMIT: u64 = 1 << 27;
const NODES: u32 = 4_000_000;
/// The deepest nesting of elements.
const DEPTH: usize = 200;

/// Hands `read` the document at `path`, in the encoding that it declares.
pub(crate) fn with_xml<T>(
    path: &Path,
    read: impl FnOnce(Node) -> Result<T, Error>,
) -> Result<T, Error> {
    let bytes = read_bytes(path, LIMIT)?;
    let head = String::from_utf8_lossy(&bytes[..bytes.len().min(200)]);
    let declared = head
        .split_once("?>")
        .and_then(|(head, _)| head.split_once("encoding")?.1.split(['"', '\'']).nth(1));
    // A file in UTF-16 has been decoded by its byte-order mark, which `output_encoding` allows for.
    let encoding = declared.and_then(|label| Encoding::for_label(label.as_bytes()));
    let text: String =
        match encoding.map(Encoding::output_encoding).filter(|&encoding| encoding != UTF_8) {
            Some(encoding) => encoding.decode(&bytes).0.into(),
            None => decode(bytes),
        };
    parse_xml(path, &text, read)
}

/// The same for the `text` of that file.
pub(crate) fn parse_xml<T>(
    path: &Path,
    text: &str,
    read: impl FnOnce(Node) -> Result<T, Error>,
) -> Result<T, Error> {
    if let Some(offset) = too_deep(text) {
        let line = text[..offset].lines().count() as u64;
        return Err(Error::at(
            path,
            line,
            format_args!("its elements are nested more than {DEPTH} deep"),
        ));
    }
    let options =
        ParsingOptions { allow_dtd: true, nodes_limit: NODES, ..ParsingOptions::default() };
    let blank = text[..text.len() - text.trim_start().len()].matches('\n').count() as u64;
    let document = Document::parse_with_options(text.trim_start(), options).map_err(|error| {
        Error::at(
            path,
            blank + u64::from(error.pos().row),
            format_args!("it is not valid XML: {error}"),
        )
    })?;
    read(document.root_element())
}

/// The parser recurses, so depth is bounded before it starts.
fn too_deep(text: &str) -> Option<usize> {
    let (bytes, mut depth) = (text.as_bytes(), 0usize);
    memchr::memchr_iter(b'<', bytes).find(|&at| {
        let empty = || {
            memchr::memchr2(b'<', b'>', &bytes[at + 1..]).is_some_and(|end| bytes[at + end] == b'/')
        };
        match bytes.get(at + 1) {
            Some(b'/') => depth = depth.saturating_sub(1),
            Some(b'!' | b'?') => {}
            _ => depth += usize::from(!empty()),
        }
        depth > DEPTH
    })
}

/// An element's name without its prefix.
pub(crate) fn tag<'a>(node: Node<'a, '_>) -> &'a str {
    node.tag_name().name()
}

/// The elements directly inside `node`.
pub(crate) fn elements<'a, 'i>(node: Node<'a, 'i>) -> impl Iterator<Item = Node<'a, 'i>> + Clone {
    node.children().filter(Node::is_element)
}

/// The attribute with this name, in any namespace.
pub(crate) fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.attributes().find(|attribute| attribute.name() == name).map(|attribute| attribute.value())
}

/// An error at the line of `node`.
pub(crate) fn fault(path: &Path, node: Node, message: impl std::fmt::Display) -> Error {
    Error::at(path, node.document().text_pos_at(node.range().start).row.into(), message)
}
