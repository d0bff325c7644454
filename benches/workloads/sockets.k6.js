// Workload S in k6: 10,000 WebSockets, each opened again after the server has dropped it.
// k6 run --no-usage-report -q -e URL=ws://127.0.0.1:PORT/ sockets.k6.js
import ws from 'k6/ws';
import { sleep } from 'k6';

export const options = {
  scenarios: { storm: { executor: 'per-vu-iterations', vus: 10000, iterations: 1, maxDuration: '90s' } },
};

export default function () {
  ws.connect(__ENV.URL, () => {});
  sleep(0.5 + Math.random());
  ws.connect(__ENV.URL, (socket) => socket.setTimeout(() => socket.close(), 5000));
}
