//! What one server with no faults would answer, for Porcupine to search a history against.

use porcupine_rs::{Model, Operation};
use std::collections::{BTreeMap, VecDeque};

#[derive(Clone, Copy, Debug)]
pub enum Request {
    Set(i64),
    Get,
    Increment,
    Push(i64),
    Pop,
    Length,
    /// Adds to one key what it takes from another, under MULTI or in a script.
    Transfer {
        amount: i64,
        is_scripted: bool,
    },
    Balances,
}

#[derive(Clone, Debug)]
pub struct Call {
    /// Calls on different objects are independent.
    pub object: usize,
    pub request: Request,
    /// `None` if no reply came, so that it may or may not have happened.
    pub reply: Option<String>,
}

#[derive(Clone, Debug, Default, Hash, PartialEq, Eq)]
pub struct Object {
    number: Option<i64>,
    list: VecDeque<i64>,
}

#[derive(Clone, Debug)]
pub struct Store;

const TRANSFER: &str = "return {redis.call('incrby', KEYS[1], ARGV[1]), redis.call('decrby', KEYS[2], ARGV[1])}";

impl Request {
    pub fn is_read(self) -> bool {
        matches!(self, Self::Get | Self::Length | Self::Balances)
    }

    /// The reply to the last of them is the request's.
    pub fn lines(self, object: usize) -> Vec<String> {
        let [key, other] = ["a", "b"].map(|suffix| format!("{{{object}}}{suffix}"));
        match self {
            Self::Set(value) => vec![format!("SET {key} {value}")],
            Self::Get => vec![format!("GET {key}")],
            Self::Increment => vec![format!("INCR {key}")],
            Self::Push(value) => vec![format!("RPUSH {key} {value}")],
            Self::Pop => vec![format!("LPOP {key}")],
            Self::Length => vec![format!("LLEN {key}")],
            Self::Transfer { amount, is_scripted: true } => {
                vec![format!("EVAL \"{TRANSFER}\" 2 {key} {other} {amount}")]
            }
            Self::Transfer { amount, .. } => {
                vec![
                    "MULTI".into(),
                    format!("INCRBY {key} {amount}"),
                    format!("DECRBY {other} {amount}"),
                    "EXEC".into(),
                ]
            }
            Self::Balances => vec![format!("MGET {key} {other}")],
        }
    }
}

impl Object {
    fn answer(&mut self, request: Request) -> String {
        let or_nil = |number: Option<i64>| number.map_or("nil".into(), |number| number.to_string());
        match request {
            Request::Set(value) => {
                self.number = Some(value);
                "OK".into()
            }
            Request::Get => or_nil(self.number),
            Request::Increment => {
                self.number = Some(self.number.unwrap_or(0) + 1);
                or_nil(self.number)
            }
            Request::Push(value) => {
                self.list.push_back(value);
                self.list.len().to_string()
            }
            Request::Pop => or_nil(self.list.pop_front()),
            Request::Length => self.list.len().to_string(),
            Request::Transfer { amount, .. } => {
                self.number = Some(self.number.unwrap_or(0) + amount);
                self.answer(Request::Balances)
            }
            Request::Balances => format!("[{} {}]", or_nil(self.number), or_nil(self.number.map(|number| -number))),
        }
    }
}

impl Model for Store {
    type State = Object;
    type Op = Call;
    type Metadata = ();

    fn partition_operations(history: &[Operation<Self>]) -> Vec<Vec<Operation<Self>>> {
        let mut by_object = BTreeMap::<usize, Vec<_>>::new();
        for operation in history {
            by_object.entry(operation.op.object).or_default().push(operation.clone());
        }
        by_object.into_values().collect()
    }

    fn init() -> Object {
        Object::default()
    }

    fn step(state: &Object, call: &Call) -> (bool, Object) {
        let mut next = state.clone();
        let wanted = next.answer(call.request);
        (call.reply.as_ref().is_none_or(|reply| *reply == wanted), next)
    }
}
