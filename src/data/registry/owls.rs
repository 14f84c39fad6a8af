//! OWL-S 1.1 profiles and OWL class hierarchies, in RDF/XML.
//!
//! Published files are often not strict RDF, so this reads the few properties that it needs from the
//! XML. An address is only ever a name.

use super::ontology::{Link, Source};
use super::{Profile, file_name};
use crate::data::Error;
use crate::data::xml::{attribute, elements, fault, tag, with_xml};
use roxmltree::Node;
use std::collections::HashMap;
use std::path::Path;

/// The address that an element defines or refers to.
fn address(node: Node, base: &str) -> Option<String> {
    let own = attribute(node, "ID").map(|id| format!("{base}#{id}"));
    own.or_else(|| {
        let given = attribute(node, "about").or(attribute(node, "resource"))?.trim();
        Some(if given.starts_with('#') { format!("{base}{given}") } else { given.into() })
    })
}

/// What a property element points to: the address that it gives, or the elements inside it.
fn objects<'a, 'i>(property: Node<'a, 'i>) -> impl Iterator<Item = Node<'a, 'i>> {
    attribute(property, "resource").map(|_| property).into_iter().chain(elements(property))
}

fn base_of(root: Node, path: &Path) -> String {
    attribute(root, "base").map_or(file_name(path), |base| base.trim().trim_end_matches('#').into())
}

pub(super) fn profiles(path: &Path) -> Result<Vec<Profile>, Error> {
    with_xml(path, |root| {
        let base = base_of(root, path);
        // One thing may be described in several places.
        let mut described: HashMap<String, Vec<Node>> = HashMap::new();
        for node in root.descendants().filter(|node| node.has_children()) {
            address(node, &base)
                .inspect(|address| described.entry(address.clone()).or_default().push(node));
        }
        let properties = |node| -> Vec<Node> {
            let places = address(node, &base).and_then(|address| described.get(&address));
            places.map_or(vec![node], Vec::clone).into_iter().flat_map(elements).collect()
        };
        let text = |node: Node| {
            let words = node
                .descendants()
                .filter(Node::is_text)
                .flat_map(|part| part.text().unwrap_or("").split_whitespace());
            let words = words.collect::<Vec<_>>().join(" ");
            if words.is_empty() {
                objects(node).find_map(|object| address(object, &base)).unwrap_or(words)
            } else {
                words
            }
        };
        let named = |all: &[Node], name: &str| {
            all.iter().find(|&&property| tag(property) == name).map(|&property| text(property))
        };

        let mut profiles = Vec::new();
        let mut seen = std::collections::HashSet::new();
        let marked = |node: &Node| {
            elements(*node).any(|property| tag(property) == "serviceName")
                || tag(*node).ends_with("Profile") && tag(*node).starts_with(char::is_uppercase)
        };
        for node in root
            .descendants()
            .filter(marked)
            .filter(|&node| address(node, &base).is_none_or(|own| seen.insert(own)))
        {
            let (mut profile, mut open) =
                (Profile { service: file_name(path), ..Profile::default() }, properties(node));
            open.reverse();
            let mut followed = std::collections::HashSet::new();
            while let Some(property) = open.pop() {
                let inner = || objects(property).flat_map(properties).collect::<Vec<_>>();
                let (key, value) = match tag(property) {
                    "hasInput" | "hasOutput" => {
                        let concept =
                            named(&inner(), "parameterType").or_else(|| Some(text(property)));
                        let list = if tag(property) == "hasInput" {
                            &mut profile.inputs
                        } else {
                            &mut profile.outputs
                        };
                        list.extend(concept.map(|concept| {
                            if concept.starts_with('#') {
                                format!("{base}{concept}")
                            } else {
                                concept
                            }
                        }));
                        continue;
                    }
                    "serviceParameter" => (
                        named(&inner(), "serviceParameterName").unwrap_or_default(),
                        named(&inner(), "sParameter").unwrap_or_default(),
                    ),
                    "cloudServiceMetrics" | "hasServiceData" if followed.insert(property.id()) => {
                        open.extend(inner());
                        continue;
                    }
                    "contactInformation" => {
                        ("provider".into(), named(&inner(), "name").unwrap_or_default())
                    }
                    other => (other.into(), text(property)),
                };
                profile.set(&key, &value).map_err(|message| fault(path, property, message))?;
            }
            profiles.push(profile);
        }
        let several = profiles.len() > 1;
        for (index, profile) in profiles.iter_mut().enumerate().filter(|_| several) {
            profile.service += &format!("#{}", index + 1);
        }
        Ok(profiles)
    })
}

pub(super) fn hierarchy(path: &Path) -> Result<Source, Error> {
    with_xml(path, |root| {
        let mut source =
            Source { file: file_name(path), base: base_of(root, path), links: Vec::new() };
        for node in root.descendants().filter(|node| node.has_children()) {
            let Some(class) = address(node, &source.base) else { continue };
            elements(node).for_each(|property| relate(&class, property, true, &mut source));
        }
        Ok(source)
    })
}

/// A class is below each class of an intersection that it is in, and above each class of a union
/// that `defines` it.
fn relate(class: &str, property: Node, defines: bool, source: &mut Source) {
    let link = match tag(property) {
        "subClassOf" | "intersectionOf" => Link::Below,
        "equivalentClass" | "sameClassAs" => Link::Same,
        "unionOf" if defines => Link::Above,
        _ => return,
    };
    for object in objects(property) {
        match address(object, &source.base) {
            Some(other) => source.links.push((class.into(), link, other)),
            None if link == Link::Above => {}
            None => {
                elements(object).for_each(|inner| relate(class, inner, link == Link::Same, source))
            }
        }
    }
}
