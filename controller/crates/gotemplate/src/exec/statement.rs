//! Runs text, actions and control structures.

use super::{Frame, Machine, Maybe};
use crate::syntax::{Arm, Node, Pipeline, Span};
use crate::{Error, Result, Value, fmt};

/// How a block ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flow {
    Done,
    Break,
    Continue,
}

impl Frame<'_> {
    /// The source of a pipeline's commands.
    pub fn text_of(&self, pipeline: &Pipeline) -> Span {
        let commands = &self.tree.commands[pipeline.commands.range()];
        let operand = |index: u32| self.tree.operands[index as usize].text;
        Span {
            start: operand(commands[0].start).start,
            end: operand(commands[commands.len() - 1].end - 1).end,
        }
    }
}

impl Machine<'_> {
    pub(super) fn block(
        &mut self,
        frame: &Frame<'_>,
        body: Span,
        dot: Option<&Value>,
    ) -> Result<Flow> {
        for node in &frame.tree.nodes[body.range()] {
            let flow = match node {
                Node::Text(text) => {
                    let before = Span { start: text.start, end: text.start };
                    self.text(&frame.source[text.range()])
                        .map_err(|error| frame.locate(error, before))?;
                    continue;
                }
                Node::Action(pipeline) => {
                    self.action(frame, pipeline, dot)
                        .map_err(|error| frame.locate(error, frame.text_of(pipeline)))?;
                    continue;
                }
                Node::Invoke { name, argument, text } => {
                    self.invoke(frame, *name, *argument, *text, dot)
                        .map_err(|error| frame.locate(error, *text))?;
                    continue;
                }
                Node::Choice { moves_dot, arms, otherwise } => self
                    .scoped(|machine| machine.choice(frame, *moves_dot, *arms, *otherwise, dot))?,
                Node::Loop { arm, otherwise } => {
                    let arm = &frame.tree.arms[*arm as usize];
                    self.scoped(|machine| machine.range(frame, arm, *otherwise, dot))
                        .map_err(|error| frame.locate(error, frame.text_of(&arm.head)))?
                }
                Node::Break => Flow::Break,
                Node::Continue => Flow::Continue,
            };
            if flow != Flow::Done {
                return Ok(flow);
            }
        }
        Ok(Flow::Done)
    }

    #[inline]
    fn text(&mut self, text: &[u8]) -> Result<()> {
        self.meter.work(1 + text.len() / 64)?;
        self.meter.reserve(self.out.len() + text.len())?;
        self.out.extend_from_slice(text);
        Ok(())
    }

    #[inline]
    fn action(
        &mut self,
        frame: &Frame<'_>,
        pipeline: &Pipeline,
        dot: Option<&Value>,
    ) -> Result<()> {
        let value = self.pipeline(frame, pipeline, dot)?;
        match &value {
            _ if pipeline.targets_len > 0 => Ok(()),
            Value::Str(text) => self.text(text),
            _ => {
                fmt::write_action(&mut self.out, &value, self.meter)?;
                self.meter.reserve(self.out.len())
            }
        }
    }

    fn invoke(
        &mut self,
        frame: &Frame<'_>,
        name: u32,
        argument: Option<u32>,
        text: Span,
        dot: Option<&Value>,
    ) -> Result<()> {
        let name = &frame.tree.strings[name as usize];
        self.meter.work(name.len() / 64)?;
        let definition = self.find(name)?;
        let value = match argument {
            Some(group) => self.pipeline(frame, &frame.tree.groups[group as usize], dot)?,
            None => Value::Nil,
        };
        self.called_from(frame, text, |machine| {
            machine.run(&definition, (!value.is_nil()).then_some(&value))
        })
    }

    #[inline]
    fn choice(
        &mut self,
        frame: &Frame<'_>,
        moves_dot: bool,
        arms: Span,
        otherwise: Span,
        dot: Option<&Value>,
    ) -> Result<Flow> {
        for arm in &frame.tree.arms[arms.range()] {
            let value = self.pipeline(frame, &arm.head, dot)?;
            if value.is_true() {
                return self.block(frame, arm.body, if moves_dot { Some(&value) } else { dot });
            }
        }
        if otherwise.is_empty() { Ok(Flow::Done) } else { self.block(frame, otherwise, dot) }
    }

    fn range(
        &mut self,
        frame: &Frame<'_>,
        arm: &Arm,
        otherwise: Span,
        dot: Option<&Value>,
    ) -> Result<Flow> {
        let indices = (0..).map(Value::Int);
        let ran = match self.pipeline(frame, &arm.head, dot)? {
            Value::Nil => false,
            Value::List(list) => self.turns(frame, arm, indices.zip(list.iter().cloned()))?,
            Value::Bytes(bytes) => {
                self.turns(frame, arm, indices.zip(bytes.iter().copied().map(Value::Uint8)))?
            }
            Value::Map(map) => {
                // The loop walks a snapshot of the entries, as in Go, and the snapshot counts as memory.
                let _held = self.meter.inside(map.len())?;
                self.turns(
                    frame,
                    arm,
                    map.entries().into_iter().map(|(key, value)| (key.into(), value)),
                )?
            }
            other => {
                let count = other
                    .as_integer()
                    .ok_or_else(|| format!("cannot range over {}", other.type_name()))?;
                if arm.head.targets_len > 1 {
                    return Err(Error::new("a range over a number sets only one variable"));
                }
                self.turns(
                    frame,
                    arm,
                    (0..count).map(|number| (Value::Nil, of_same_type(&other, number))),
                )?
            }
        };
        if ran {
            return Ok(Flow::Done);
        }
        // In Go a `break` in the `else` part ends only this loop, though it is written for an outer one.
        Ok(if self.block(frame, otherwise, dot)? == Flow::Continue {
            Flow::Continue
        } else {
            Flow::Done
        })
    }

    /// Runs a loop's body for each key and element, and tells whether there were any.
    fn turns(
        &mut self,
        frame: &Frame<'_>,
        arm: &Arm,
        items: impl Iterator<Item = (Value, Value)>,
    ) -> Result<bool> {
        let mut ran = false;
        for (key, element) in items {
            ran = true;
            self.meter.work(1)?;
            if let [first, _] = arm.head.targets() {
                *self.variable(frame, *first)? = Some(key);
            }
            if let [.., last] = arm.head.targets() {
                *self.variable(frame, *last)? = Maybe::Some(element.clone());
            }
            if self.scoped(|machine| machine.block(frame, arm.body, Some(&element)))? == Flow::Break
            {
                break;
            }
        }
        Ok(ran)
    }
}

fn of_same_type(model: &Value, number: i128) -> Value {
    match model {
        Value::Int(_) => Value::Int(number as i64),
        Value::Uint8(_) => Value::Uint8(number as u8),
        Value::Uint64(_) => Value::Uint64(number as u64),
        _ => Value::Int64(number as i64),
    }
}
