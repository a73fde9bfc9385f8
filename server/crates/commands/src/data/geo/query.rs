//! The arguments of GEOSEARCH and of the older GEORADIUS commands.

use super::{find, place, unit};
use crate::{
    args::{Args, Options, text},
    error::{Error, Outcome, error, fail, require},
};
use russet_resp::parse_double;
use russet_store::{
    SortedSet,
    geo::{Area, Place},
};

/// Each place is tested against each edge.
const MAX_CORNERS: i64 = 65_536;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    AroundPlace,
    AroundMember,
    Search,
}

#[derive(Default)]
pub struct Query<'a> {
    /// `None` only when the set is empty.
    pub centre: Option<Place>,
    pub area: Option<Area>,
    /// In metres.
    pub unit: f64,
    pub with_distance: bool,
    pub with_hash: bool,
    pub with_place: bool,
    pub descending: Option<bool>,
    pub count: Option<usize>,
    /// Stop at the first `count` that are found.
    pub any: bool,
    pub destination: Option<&'a [u8]>,
    pub store_distance: bool,
}

impl<'a> Query<'a> {
    pub fn read(args: &Args<'a>, syntax: Syntax, may_store: bool, set: &SortedSet) -> Outcome<Self> {
        let mut query = Self::default();
        let mut options = Options(&args[2..]);
        match syntax {
            Syntax::AroundPlace => query.centre = Some(place(options.value()?, options.value()?)?),
            Syntax::AroundMember => query.centre = member(set, options.value()?)?,
            Syntax::Search if may_store => (query.destination, options.0) = (Some(args[1]), &args[3..]),
            Syntax::Search => {}
        }
        let searching = syntax == Syntax::Search;
        if syntax == Syntax::AroundMember && set.is_empty() {
            options.0 = &args[5..];
        } else if !searching {
            query.read_circle(&mut options)?;
        }
        let mut from_member = false;
        let mut from_place = false;
        while let Some(word) = options.word() {
            let is_polygon = matches!(query.area, Some(Area::Polygon(_)));
            match (&word[..], options.left(), &query.area) {
                (b"withdist", ..) => query.with_distance = true,
                (b"withhash", ..) => query.with_hash = true,
                (b"withcoord", ..) => query.with_place = true,
                (b"any", ..) => query.any = true,
                (b"asc" | b"desc", ..) => query.descending = Some(&word[..] == b"desc"),
                (b"count", 1.., _) => {
                    let count = options.integer()?;
                    require!(count > 0, "ERR COUNT must be > 0");
                    query.count = Some(count as usize);
                }
                (b"store" | b"storedist", 1.., _) if may_store && !searching => {
                    query.destination = Some(options.value()?);
                    query.store_distance = &word[..] == b"storedist";
                }
                _ if !searching => return Err(Error::SYNTAX),
                (b"storedist", ..) if may_store => query.store_distance = true,
                (b"frommember", 1.., _) if !from_place && !is_polygon => {
                    (query.centre, from_member) = (member(set, options.value()?)?, true)
                }
                (b"fromlonlat", 2.., _) if !from_member && !is_polygon => {
                    query.centre = Some(place(options.value()?, options.value()?)?);
                    from_place = true;
                }
                (b"byradius", 2.., None | Some(Area::Circle { .. })) => query.read_circle(&mut options)?,
                (b"bybox", 3.., None | Some(Area::Rectangle { .. })) => query.read_rectangle(&mut options)?,
                (b"bypolygon", 2.., None | Some(Area::Polygon(_))) if !from_member && !from_place => {
                    query.read_polygon(&mut options)?
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        let storer = if searching { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
        let conflict = query.destination.is_some() && query.details() > 0;
        require!(!conflict, "ERR {storer} is not compatible with WITHDIST, WITHHASH and WITHCOORD options");
        let name = text(args[0]);
        let has_centre = from_member || from_place || query.centre.is_some();
        require!(!searching || has_centre, "ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for {name}");
        require!(
            !searching || query.area.is_some(),
            "ERR exactly one of BYRADIUS and BYBOX can be specified for {name}"
        );
        require!(!query.any || query.count.is_some(), "ERR the ANY argument requires COUNT argument");
        Ok(query)
    }

    /// How many things the reply says of each member.
    pub fn details(&self) -> usize {
        [self.with_distance, self.with_hash, self.with_place].into_iter().map(usize::from).sum()
    }

    fn read_circle(&mut self, options: &mut Options) -> Outcome {
        let radius = length(options, "radius")?;
        if radius < 0.0 {
            fail!("ERR radius cannot be negative");
        }
        self.unit = unit(options.value()?)?;
        self.area = Some(Area::Circle { radius: radius * self.unit });
        Ok(())
    }

    fn read_polygon(&mut self, options: &mut Options) -> Outcome {
        let count = options.integer().map_err(|_| error!("ERR invalid number of vertices"))?;
        let has_enough = (3..=options.left() as i64 / 2).contains(&count);
        require!(has_enough, "ERR GEOSEARCH BYPOLYGON must have at least 3 vertices");
        require!(count <= MAX_CORNERS, "ERR GEOSEARCH BYPOLYGON takes at most {MAX_CORNERS} vertices");
        let corners = (0..count).map(|_| place(options.value()?, options.value()?)).collect::<Outcome<Vec<_>>>()?;
        self.unit = 1.0;
        self.centre = Some(Place::centroid(&corners));
        self.area = Some(Area::Polygon(corners));
        Ok(())
    }

    fn read_rectangle(&mut self, options: &mut Options) -> Outcome {
        let width = length(options, "width")?;
        let height = length(options, "height")?;
        require!(width >= 0.0 && height >= 0.0, "ERR height or width cannot be negative");
        self.unit = unit(options.value()?)?;
        self.area = Some(Area::Rectangle { width: width * self.unit, height: height * self.unit });
        Ok(())
    }
}

fn length(options: &mut Options, name: &str) -> Outcome<f64> {
    parse_double(options.value()?).ok_or_else(|| error!("ERR need numeric {name}"))
}

fn member(set: &SortedSet, name: &[u8]) -> Outcome<Option<Place>> {
    let place = find(set, name);
    require!(place.is_some() || set.is_empty(), "ERR could not decode requested zset member");
    Ok(place)
}
