import { element } from "./drawing.js";

export const storyPanel = {
  name: "story",
  title: "Why",
  suits: (episode, choice) => Boolean(choice.seat) && episode.jobs.size > 0,
  draw(episode, choice) {
    const told = choice.job ? episode.jobs.get(choice.job) : episode.seats.find((seat) => seat.seat === choice.seat);
    const sentences = told?.story ?? ["This episode does not have it."];
    return element(
      "ul",
      {},
      sentences.map((sentence) => element("li", {}, sentence)),
    );
  },
};
