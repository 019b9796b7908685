// Each pool's spot auction. Demand is the bids from highest to lowest, and supply is the upright line.

import { dollars, element, figure, remark } from "./drawing.js";

const KEY = "Solid bids won, and outlined ones lost. A thick line is a holder's asking price. The highest are cut off.";
const AUCTION = { width: 440, height: 130, left: 40, top: 14, bottom: 16 };

export const auctionPanel = {
  name: "auction",
  title: "Auction",
  suits: () => true,
  draw(episode, choice, choose) {
    const tick = episode.keptTick(choice.tick);
    const drawn = episode.at("market", tick).map((market) => poolAuction(episode, market, choice, choose));
    const thinned =
      tick === choice.tick ? null : remark(`This long record keeps only some auctions. This is tick ${tick}.`);
    return [thinned, drawn, remark(KEY)];
  },
};

function poolAuction(episode, market, choice, choose) {
  const bids = episode.at("bids", market.tick).filter((bid) => bid.pool === market.pool);
  bids.sort((one, other) => other.price - one.price);
  const buyers = bids.filter((bid) => !bid.buys_back);
  const sold = buyers.reduce((total, bid) => total + bid.won_gpus, 0);
  const loser = buyers.find((bid) => bid.won_gpus < bid.gpus);
  const outcome = `${market.pool}: ${figure(sold)} of ${figure(market.supply_gpus)} GPUs sold at ${dollars(market.price)}.`;
  const lost = loser ? ` Just lost: ${loser.job || loser.seat}, at ${dollars(loser.price)}.` : "";
  return element(
    "div",
    { "data-pool": market.pool },
    element("p", {}, outcome, lost),
    bids.length ? demandCurve(episode, market, bids, choice, choose) : null,
  );
}

/** How far the picture must reach. One very high bid would flatten the rest, so the top is cut off. */
function reachOf(episode, tick, pool) {
  const market = episode.at("market", tick).find((row) => row.pool === pool) ?? { supply_gpus: 0, price: 0 };
  const bids = episode.at("bids", tick).filter((bid) => bid.pool === pool);
  const demand = bids.reduce((total, bid) => total + bid.gpus, 0);
  const highest = bids.reduce((most, bid) => Math.max(most, bid.price), market.price);
  return {
    gpus: Math.max(Math.min(demand, 3 * market.supply_gpus), 1.1 * market.supply_gpus),
    price: Math.min(highest, 4 * market.price || highest),
  };
}

function bidWords(bid) {
  if (bid.buys_back) {
    return `${bid.seat} offers ${figure(bid.gpus)} GPUs for ${dollars(bid.price)} or more`;
  }
  const outcome = bid.won_gpus ? `won ${figure(bid.won_gpus)} at ${dollars(bid.paid_price)}` : "lost";
  return `${bid.seat} ${bid.job}: ${figure(bid.gpus)} GPUs at ${dollars(bid.price)}, ${outcome}`;
}

function demandCurve(episode, market, bids, choice, choose) {
  const { width, height, left, top, bottom } = AUCTION;
  const reaches = episode.sides.map((side) => reachOf(side, market.tick, market.pool));
  const mostGpus = Math.max(...reaches.map((reach) => reach.gpus), 1);
  const mostPrice = 1.05 * Math.max(...reaches.map((reach) => reach.price)) || 1;
  const across = (gpus) => left + ((width - left) * gpus) / mostGpus;
  const down = (price) => height - bottom - ((height - bottom - top) * Math.min(price, mostPrice)) / mostPrice;
  const bars = [];
  let gpusBefore = 0;
  for (const bid of bids.filter((each) => !each.buys_back)) {
    if (gpusBefore >= mostGpus) {
      break;
    }
    const colour = episode.colours.get(bid.seat);
    const barTop = Math.min(down(bid.price), height - bottom - 4);
    const attributes = {
      class: `bid ${bid.won_gpus ? "won" : "lost"} ${episode.isDimmed(choice, bid.seat, bid.job) ? "dim" : ""}`,
      x: across(gpusBefore),
      y: barTop,
      width: Math.max(across(bid.gpus) - left - 0.6, 0.3),
      height: height - bottom - barTop,
      fill: colour,
      stroke: colour,
      onclick: () => choose({ seat: bid.seat, job: bid.job }),
    };
    bars.push(element("rect", attributes, element("title", {}, bidWords(bid))));
    gpusBefore += bid.gpus;
  }
  const supply = across(market.supply_gpus);
  // The house's GPUs come first, and then each holder's, from the lowest asking price.
  let offeredUpTo = market.supply_gpus;
  for (const ask of bids.filter((each) => each.buys_back)) {
    const place = {
      x1: across(offeredUpTo - ask.gpus),
      x2: across(offeredUpTo),
      y1: down(ask.price),
      y2: down(ask.price),
    };
    const attributes = { class: "ask", ...place, onclick: () => choose({ seat: ask.seat, job: "" }) };
    bars.push(element("line", attributes, element("title", {}, bidWords(ask))));
    offeredUpTo -= ask.gpus;
  }
  return element(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, class: "fills", role: "img", "aria-label": `${market.pool} auction` },
    bars,
    element("line", { class: "guide", x1: supply, x2: supply, y1: top, y2: height - bottom }),
    element("line", { class: "guide dashed", x1: left, x2: width, y1: down(market.price), y2: down(market.price) }),
    element("text", { x: left - 4, y: down(market.price) + 3, "text-anchor": "end" }, dollars(market.price)),
    element("text", { x: supply, y: top - 3, "text-anchor": "middle" }, "supply"),
    element("text", { x: left, y: height - 3 }, "0"),
    element("text", { x: width, y: height - 3, "text-anchor": "end" }, `${Math.round(mostGpus)} GPUs`),
  );
}
