//! The connections to the servers.

use std::{
    cell::RefCell,
    collections::HashMap,
    rc::{Rc, Weak},
};

use russet_client::{Address, Endpoint, Tls};

use crate::{
    link::{Inbox, Link},
    login::Login,
    routes::Routes,
};

/// In looks, which come ten times a second.
const SLOW: u32 = 3;
const GIVEN_UP: u32 = 5;

pub struct Pool {
    tls: Option<Tls>,
    shared: RefCell<HashMap<(Address, Login), Rc<Link>>>,
    own: RefCell<Vec<Weak<Link>>>,
}

impl Pool {
    pub fn new(tls: Option<Tls>) -> Self {
        Self { tls, shared: RefCell::default(), own: RefCell::default() }
    }

    fn open(&self, address: &Address, login: &Login, inbox: Option<Rc<Inbox>>) -> Rc<Link> {
        let endpoint = Endpoint { address: address.clone(), user: None, password: None, tls: self.tls.clone() };
        Rc::new(Link::open(endpoint, login.clone(), inbox))
    }

    pub fn shared(&self, address: &Address, login: &Login) -> Rc<Link> {
        let mut links = self.shared.borrow_mut();
        let link = links.entry((address.clone(), login.clone())).or_insert_with(|| self.open(address, login, None));
        if !link.is_open() {
            *link = self.open(address, login, None);
        }
        link.clone()
    }

    /// A new one, for one session alone.
    pub fn own(&self, address: &Address, login: &Login, inbox: Option<Rc<Inbox>>) -> Rc<Link> {
        let link = self.open(address, login, inbox);
        self.own.borrow_mut().push(Rc::downgrade(&link));
        link
    }

    /// Closes the links to servers that are primaries no longer, once those have answered or seem never to.
    /// Returns whether a primary is slow to answer, and so may have been replaced.
    pub fn look_over(&self, routes: &Routes) -> bool {
        let look = |link: &Link| {
            let looks = link.look();
            if (link.is_idle() || looks >= GIVEN_UP) && !routes.has(&link.address) {
                link.close();
            }
            looks
        };
        self.own.borrow_mut().retain(|link| link.upgrade().inspect(|link| _ = look(link)).is_some());
        let mut shared = self.shared.borrow_mut();
        shared.retain(|_, link| link.is_open());
        shared.values().map(|link| look(link)).max() >= Some(SLOW)
    }

    pub fn drop_unused(&self) {
        self.shared.borrow_mut().retain(|_, link| Rc::strong_count(link) > 1 || !link.is_idle());
    }
}
