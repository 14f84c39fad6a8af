//! Graphs of tasks: WfFormat and Pegasus DAX.

use super::{Draft, quoted};
use crate::data::xml::{attribute, elements, fault, tag};
use crate::data::{Error, read_text};
use crate::model::{Flow, Task, limits};
use indexmap::IndexMap;
use roxmltree::Node;
use serde::Deserialize;
use std::fmt::Write;
use std::path::Path;

const LIMIT: u64 = 1 << 28;

/// Each task's seconds, if the file has them, and the tasks that it waits for.
#[derive(Default)]
struct Graph<'a>(IndexMap<&'a str, (Option<f64>, Vec<usize>)>);

impl<'a> Graph<'a> {
    fn add(&mut self, id: &'a str) -> Result<(), String> {
        match self.0.insert(id, Default::default()) {
            Some(_) => Err(format!("two tasks have the id `{id}`")),
            None if self.0.len() > limits::STEPS => {
                Err(format!("it has more than {} tasks", limits::STEPS))
            }
            None => Ok(()),
        }
    }

    fn index(&self, id: &str) -> Result<usize, String> {
        self.0.get_index_of(id).ok_or_else(|| format!("there is no task `{id}`"))
    }

    fn time(&mut self, id: &str, seconds: f64) -> Result<(), String> {
        let index = self.index(id)?;
        self.0[index].0 = Some(seconds);
        if (0.0..1e9).contains(&seconds) {
            Ok(())
        } else {
            Err(format!(
                "task `{id}` has the run time {seconds}, which must be from 0 to 1e9 seconds"
            ))
        }
    }

    fn link(&mut self, parent: &str, child: &str) -> Result<(), String> {
        let (parent, child) = (self.index(parent)?, self.index(child)?);
        self.0[child].1.push(parent);
        Ok(())
    }

    /// One server for each task is as good as no limit.
    fn write(mut self, draft: &mut Draft) -> Result<(), String> {
        for (_, after) in self.0.values_mut() {
            after.sort_unstable();
            after.dedup();
        }
        let task = |(id, (_, after)): (&&str, &(_, Vec<usize>))| Task {
            name: (*id).into(),
            flow: Flow::Step(0),
            after: after.clone(),
        };
        Flow::dag(self.0.iter().map(task).collect()).map_err(|names| {
            format!("its tasks form a cycle: `{}`", names.join("` waits for `"))
        })?;
        if self.0.is_empty() {
            return Err("it has no tasks".into());
        }
        let names: Vec<String> = self.0.keys().map(|id| draft.name(id, id)).collect();
        draft.pool("cluster", names.len());
        draft.workflows.push_str("\n[workflows.main]\ninstances = 1\n\n[workflows.main.flow.dag]   # each task, with those that it waits for\n");
        for (name, (seconds, after)) in names.iter().zip(self.0.values()) {
            draft.service(name, *seconds, Some("cluster"));
            let after: Vec<String> = after.iter().map(|&parent| quoted(&names[parent])).collect();
            writeln!(draft.workflows, "{} = [{}]", quoted(name), after.join(", ")).ok();
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Instance {
    workflow: Sections,
}

/// Before version 1.5 there was one list of tasks.
#[derive(Deserialize)]
struct Sections {
    specification: Option<Section>,
    execution: Option<Section>,
    #[serde(default, alias = "jobs")]
    tasks: Vec<Entry>,
}

#[derive(Deserialize)]
struct Section {
    #[serde(default)]
    tasks: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    id: Option<String>,
    name: Option<String>,
    #[serde(default)]
    parents: Vec<String>,
    #[serde(default)]
    children: Vec<String>,
    #[serde(rename = "runtimeInSeconds", alias = "runtime")]
    seconds: Option<f64>,
}

pub(super) fn wfformat(path: &Path, draft: &mut Draft) -> Result<(), Error> {
    let Instance { workflow } =
        serde_json::from_str(&read_text(path, LIMIT)?).map_err(|error| {
            Error::at(
                path,
                error.line() as u64,
                format_args!("it is not a WfFormat instance: {error}"),
            )
        })?;
    let (old, mut graph) = (workflow.specification.is_none(), Graph::default());
    let tasks = workflow.specification.as_ref().map_or(&workflow.tasks, |section| &section.tasks);
    let runs = workflow.execution.as_ref().map_or(tasks, |section| &section.tasks);
    fn id(entry: &Entry, old: bool) -> Result<&str, &'static str> {
        entry.name.as_deref().filter(|_| old).or(entry.id.as_deref()).ok_or("a task has no `id`")
    }
    let read = || {
        tasks.iter().try_for_each(|task| graph.add(id(task, old)?))?;
        for task in tasks {
            task.parents.iter().try_for_each(|parent| graph.link(parent, id(task, old)?))?;
            task.children.iter().try_for_each(|child| graph.link(id(task, old)?, child))?;
        }
        runs.iter()
            .filter_map(|run| Some((run, run.seconds?)))
            .try_for_each(|(run, seconds)| graph.time(id(run, old)?, seconds))?;
        graph.write(draft)
    };
    read().map_err(|message: String| Error::new(path, message))
}

pub(super) fn dax(path: &Path, root: Node, draft: &mut Draft) -> Result<(), Error> {
    let (mut graph, named) = (Graph::default(), |name: &'static str| {
        elements(root).filter(move |node| tag(*node) == name)
    });
    let need = |node, key: &str| {
        attribute(node, key)
            .ok_or_else(|| fault(path, node, format_args!("this `{}` has no `{key}`", tag(node))))
    };
    if let Some(inner) = named("dax").chain(named("dag")).next() {
        return Err(fault(
            path,
            inner,
            format_args!(
                "the sub-workflow `{}` with id `{}` is not supported",
                tag(inner),
                need(inner, "id")?
            ),
        ));
    }
    for job in named("job") {
        let (id, profile) = (
            need(job, "id")?,
            elements(job).find(|node| attribute(*node, "key") == Some("runtime")),
        );
        graph.add(id).map_err(|message| fault(path, job, message))?;
        if let Some(text) = attribute(job, "runtime").or(profile.and_then(|profile| profile.text()))
        {
            let seconds = text.trim().parse().map_err(|_| {
                format!("task `{id}` has the run time `{text}`, which is not a number")
            });
            seconds
                .and_then(|seconds| graph.time(id, seconds))
                .map_err(|message| fault(path, job, message))?;
        }
    }
    for (child, parent) in
        named("child").flat_map(|child| elements(child).map(move |parent| (child, parent)))
    {
        graph
            .link(need(parent, "ref")?, need(child, "ref")?)
            .map_err(|message| fault(path, parent, message))?;
    }
    graph.write(draft).map_err(|message| Error::new(path, message))
}
