//! BPMN 2.0 processes: which elements are supported, and what each does.

use super::gateways::{Kind, Net, Part, Place};
use super::{Draft, quoted};
use crate::data::Error;
use crate::data::xml::{attribute, elements, fault, tag};
use crate::model::limits;
use indexmap::IndexMap;
use roxmltree::Node;
use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

/// The most processes within each other.
const DEPTH: usize = 12;
/// What a process holds besides flow nodes, none of which changes where tokens go.
const INERT: [&str; 27] = [
    "sequenceFlow",
    "documentation",
    "extensionElements",
    "laneSet",
    "dataObject",
    "dataObjectReference",
    "dataStoreReference",
    "textAnnotation",
    "association",
    "group",
    "ioSpecification",
    "ioBinding",
    "property",
    "incoming",
    "outgoing",
    "dataInputAssociation",
    "dataOutputAssociation",
    "auditing",
    "monitoring",
    "performer",
    "humanPerformer",
    "potentialOwner",
    "resourceRole",
    "supports",
    "categoryValueRef",
    "standardLoopCharacteristics",
    "multiInstanceLoopCharacteristics",
];

fn id<'a>(node: Node<'a, '_>) -> &'a str {
    attribute(node, "id").unwrap_or("")
}

/// A reference may have a namespace prefix.
fn reference<'a>(node: Node<'a, '_>, key: &str) -> &'a str {
    attribute(node, key).and_then(|name| name.rsplit(':').next()).unwrap_or("")
}

fn is_task(node: Node) -> bool {
    tag(node) == "task" || tag(node).ends_with("Task") || tag(node) == "callActivity"
}

fn flow_nodes<'a, 'i>(process: Node<'a, 'i>) -> impl Iterator<Item = Node<'a, 'i>> + Clone {
    elements(process).filter(move |node| {
        node.tag_name().namespace() == process.tag_name().namespace()
            && !INERT.contains(&tag(*node))
    })
}

fn describe(node: Node) -> String {
    let name =
        attribute(node, "name").unwrap_or("").split_whitespace().collect::<Vec<_>>().join(" ");
    format!(
        "{} {}(id `{}`)",
        tag(node),
        if name.is_empty() { name } else { format!("`{name}` ") },
        id(node)
    )
}

/// What is not supported about a flow node, if anything. `forks` is whether tokens run side by side.
fn unsupported(node: Node, forks: bool) -> Option<String> {
    let inner = |ending: &str| elements(node).map(tag).find(|name| name.ends_with(ending));
    let is = |key: &str| attribute(node, key).is_some_and(|value| value == "true");
    let counted = ["startQuantity", "completionQuantity"]
        .into_iter()
        .find(|key| attribute(node, key).is_some_and(|count| count != "1"));
    let flagged = ["triggeredByEvent", "isForCompensation"].into_iter().find(|key| is(key));
    let detail = match (tag(node), inner("EventDefinition")) {
        ("startEvent" | "exclusiveGateway" | "parallelGateway", _) => None,
        (
            "endEvent" | "intermediateThrowEvent",
            None | Some("messageEventDefinition" | "signalEventDefinition"),
        ) => None,
        ("endEvent", Some("terminateEventDefinition")) if !forks => None,
        ("endEvent" | "intermediateThrowEvent", definition) => definition,
        (name, _) if is_task(node) || name == "subProcess" => {
            inner("multiInstanceLoopCharacteristics").or(counted).or(flagged)
        }
        _ => return Some(describe(node)),
    };
    detail.map(|detail| format!("{} with {detail}", describe(node)))
}

struct Reader<'a, 'i, 'd> {
    path: &'a Path,
    processes: IndexMap<&'a str, Node<'a, 'i>>,
    /// The innermost lane of each flow node, and the pool of each lane in use.
    lanes: HashMap<&'a str, Node<'a, 'i>>,
    pools: HashMap<&'a str, String>,
    /// The service of each task, since a process may be called from several places.
    services: HashMap<&'a str, String>,
    draft: &'d mut Draft,
    nodes: usize,
}

pub(super) fn read<'a>(path: &'a Path, root: Node<'a, '_>, draft: &mut Draft) -> Result<(), Error> {
    let named = |name: &'static str| root.descendants().filter(move |node| tag(*node) == name);
    let processes: IndexMap<_, _> = named("process")
        .filter(|node| flow_nodes(*node).next().is_some())
        .map(|node| (id(node), node))
        .collect();
    let nodes: IndexMap<&str, Node> = processes
        .values()
        .copied()
        .chain(named("subProcess"))
        .flat_map(flow_nodes)
        .map(|node| (id(node), node))
        .collect();
    let mut exits: HashMap<&str, usize> = HashMap::new();
    named("sequenceFlow")
        .for_each(|flow| *exits.entry(reference(flow, "sourceRef")).or_default() += 1);
    let forks = nodes.values().any(|&node| {
        tag(node) != "exclusiveGateway" && exits.get(id(node)).is_some_and(|&count| count > 1)
    });
    // A message between two processes that are both drawn makes one wait for the other.
    let messages = named("messageFlow").filter(|&flow| {
        ["sourceRef", "targetRef"].iter().all(|end| nodes.contains_key(reference(flow, end)))
    });
    let refused: Vec<_> = nodes
        .values()
        .filter_map(|&node| Some((node, unsupported(node, forks)?)))
        .chain(messages.map(|flow| (flow, describe(flow))))
        .collect();
    if let Some((first, _)) = refused.first() {
        let list: String = refused.iter().take(20).map(|(_, what)| format!("\n  {what}")).collect();
        let more = if refused.len() > 20 {
            format!("\n  and {} more", refused.len() - 20)
        } else {
            String::new()
        };
        return Err(fault(
            path,
            *first,
            format_args!("these elements change behaviour and are not supported:{list}{more}"),
        ));
    }
    let lanes = named("flowNodeRef")
        .filter_map(|node| Some((node.text()?.trim(), node.parent()?)))
        .collect();
    let called: Vec<&str> =
        named("callActivity").map(|node| reference(node, "calledElement")).collect();
    let tops: Vec<Node> =
        processes.values().copied().filter(|&process| !called.contains(&id(process))).collect();
    if tops.is_empty() {
        return Err(Error::new(
            path,
            "it has no process with a task that is not itself called by one",
        ));
    }
    let mut reader = Reader {
        path,
        processes,
        lanes,
        pools: HashMap::new(),
        services: HashMap::new(),
        draft,
        nodes: 0,
    };
    for process in tops {
        let participant =
            named("participant").find(|node| reference(*node, "processRef") == id(process));
        let wanted = attribute(process, "name")
            .or(participant.and_then(|node| attribute(node, "name")))
            .unwrap_or("main");
        let (name, before) =
            (reader.draft.name(wanted, id(process)), (reader.pools.len(), reader.services.len()));
        let flow = reader.process(process, None, 0)?;
        let mut text = format!("\n[workflows.{}]\n", quoted(&name));
        if reader.pools.len() > before.0 {
            // Rare enough for the made-up times to leave every lane lightly loaded.
            let rate = format!("{:.0e}", 0.002 / (reader.services.len() - before.1).max(1) as f64);
            let rate = reader.draft.placeholder(format!("the arrivals of `{name}`"), rate);
            writeln!(text, "arrivals = {{ poisson = {rate} }}   # instances a second").ok();
        }
        reader.draft.workflows += &(text + &flow.table(&format!("workflows.{}", quoted(&name))));
    }
    Ok(())
}

impl<'a, 'i> Reader<'a, 'i, '_> {
    fn name(&mut self, node: Node) -> String {
        self.draft.name(
            attribute(node, "name").filter(|name| !name.trim().is_empty()).unwrap_or(tag(node)),
            id(node),
        )
    }

    fn service(&mut self, task: Node<'a, 'i>, lane: Option<Node<'a, 'i>>) -> String {
        if !self.services.contains_key(id(task)) {
            if let Some(lane) = lane.filter(|lane| !self.pools.contains_key(id(*lane))) {
                let name = self.name(lane);
                self.draft.pool(&name, 1);
                self.pools.insert(id(lane), name);
            }
            let name = self.name(task);
            self.draft.service(&name, None, lane.map(|lane| self.pools[id(lane)].as_str()));
            self.services.insert(id(task), name);
        }
        self.services[id(task)].clone()
    }

    /// The name of a flow node, and what it does.
    fn work(
        &mut self,
        node: Node<'a, 'i>,
        lane: Option<Node<'a, 'i>>,
        depth: usize,
    ) -> Result<(String, Part), Error> {
        let lane = self.lanes.get(id(node)).copied().or(lane);
        let inner = self
            .processes
            .get(reference(node, "calledElement"))
            .copied()
            .filter(|_| tag(node) == "callActivity");
        let inner = inner
            .or((tag(node) == "subProcess" && flow_nodes(node).next().is_some()).then_some(node));
        let (name, part) = match inner {
            Some(inner) => (self.name(node), self.process(inner, lane, depth + 1)?),
            None if is_task(node) || tag(node) == "subProcess" => {
                let name = self.service(node, lane);
                (name.clone(), Part::Text(quoted(&name)))
            }
            None => (self.name(node), Part::Sequence(Vec::new())),
        };
        let Some(rule) = elements(node).find(|child| tag(*child) == "standardLoopCharacteristics")
        else {
            return Ok((name, part));
        };
        if attribute(rule, "loopMaximum").is_some() {
            return Err(fault(
                self.path,
                node,
                format_args!("{} with a loopMaximum is not supported", describe(node)),
            ));
        }
        let repeat = self.draft.placeholder(format!("the chance that `{name}` is repeated"), 0.5);
        let mut text = format!("{{ loop = {{ flow = {part}, repeat = {repeat} }} }}");
        if attribute(rule, "testBefore") == Some("true") {
            let [enter, skip] = ["done", "skipped"].map(|way| {
                self.draft.placeholder(format!("the chance that `{name}` is {way}"), 0.5)
            });
            text = format!(
                "{{ xor = [{{ p = {enter}, flow = {text} }}, {{ p = {skip}, flow = [] }}] }}"
            );
        }
        Ok((name, Part::Text(text)))
    }

    fn process(
        &mut self,
        process: Node<'a, 'i>,
        lane: Option<Node<'a, 'i>>,
        depth: usize,
    ) -> Result<Part, Error> {
        let nodes: IndexMap<&str, Node> =
            flow_nodes(process).map(|node| (id(node), node)).collect();
        self.nodes += nodes.len();
        if depth > DEPTH || self.nodes > limits::STATES {
            let limit = limits::STATES;
            return Err(fault(
                self.path,
                process,
                format_args!(
                    "{} is within more than {DEPTH} processes, or past the limit of {limit} flow nodes",
                    describe(process)
                ),
            ));
        } else if nodes.len() < flow_nodes(process).count() {
            return Err(fault(
                self.path,
                process,
                format_args!("two flow nodes of {} have the same id", describe(process)),
            ));
        }
        let (mut places, mut conditions) = (Vec::new(), vec![0; nodes.len()]);
        for &node in nodes.values() {
            let (name, part) = self.work(node, lane, depth)?;
            let kind = match tag(node) {
                "exclusiveGateway" => Kind::Exclusive,
                "parallelGateway" => Kind::Parallel,
                "startEvent" => Kind::Start,
                "endEvent" => Kind::End,
                _ => Kind::Work,
            };
            places.push(Place { name, part, kind, next: Vec::new() });
        }
        for flow in elements(process).filter(|node| tag(*node) == "sequenceFlow") {
            let [Some(from), Some(to)] =
                ["sourceRef", "targetRef"].map(|end| nodes.get_index_of(reference(flow, end)))
            else {
                return Err(fault(
                    self.path,
                    flow,
                    format_args!("{} does not join two flow nodes of its process", describe(flow)),
                ));
            };
            places[from].next.push(to);
            conditions[from] +=
                usize::from(elements(flow).any(|child| tag(child) == "conditionExpression"));
        }
        let refuse = |(place, reason): (usize, &str)| {
            let node = nodes.get_index(place).map_or(process, |entry| *entry.1);
            fault(
                self.path,
                node,
                format_args!("{} {reason}, which is not supported", describe(node)),
            )
        };
        for (index, place) in places.iter_mut().enumerate().filter(|(index, place)| {
            conditions[*index] > 0 && matches!(place.kind, Kind::Work | Kind::Start)
        }) {
            if (place.next.len(), conditions[index], place.kind) != (2, 1, Kind::Work)
                || attribute(nodes[index], "default").is_none()
            {
                return Err(refuse((
                    index,
                    "has conditional flows, of which any number may be taken",
                )));
            }
            place.kind = Kind::Exclusive;
        }
        Net::new(places).and_then(|net| net.flow(self.draft)).map_err(refuse)
    }
}
