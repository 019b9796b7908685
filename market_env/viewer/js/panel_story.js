import { element } from "./drawing.js";

export const storyPanel = {
  name: "story",
  title: "Why",
  suits: (_episode, choice) => Boolean(choice.seat),
  draw(episode, choice) {
    const told = choice.job ? episode.jobs.get(choice.job) : episode.seatNamed(choice.seat);
    const sentences = told?.story ?? ["This episode does not have it."];
    return element(
      "ul",
      {},
      sentences.map((sentence) => element("li", {}, sentence)),
    );
  },
};
