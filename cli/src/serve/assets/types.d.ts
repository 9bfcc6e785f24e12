// What the server sends. Only the type checker reads this file.

export interface Access {
  user: { name: string };
  workspace: string;
  role: "viewer" | "member" | "admin" | "owner";
}

export interface Workspace {
  id: string;
  name: string;
  archived: boolean;
}

export interface Listed {
  key: string;
  name: string;
  root: string;
  is_up: boolean;
}

export interface Standing {
  link: "connecting" | "up" | "down" | "reconnecting";
  cause: string | null;
  status: Status | null;
}

export interface Status {
  operator: string;
  paused: boolean;
  pause_reason: string | null;
  agents: Agent[];
  tree: Branch;
}

export type Branch = { agent: string } | { group: { name: string; strategy: string; children: Branch[] } };

export interface Agent {
  name: string;
  backend: string;
  state: string;
  reason: string | null;
  pid: number | null;
  restarts: number;
  unread: number;
  conversation: string | null;
  tokens: Tokens;
}

export interface Tokens {
  input: number;
  cached: number;
  output: number;
}

export interface Tasks {
  shown: Task[];
  count: number;
  fault?: string;
}

export interface Task {
  id: number;
  title: string;
  detail: string;
  state: string;
  holder: string | null;
  assignee: string | null;
  after: number[];
}

export interface Restarts {
  shown: { agent: string; time: string; cause: string }[];
  count: number;
  runtime: number;
}

export interface Post {
  from: number;
  number: number;
  sender: string;
  time: string | null;
  /** Text, the start of an element, or its end. */
  body: (string | { tag: string; start?: number } | null)[];
}

export type Run = [text: string, ink: string | null, paper: string | null, looks: string[]];

export type Screen = { rows: Run[][] } | { fault: string };

/** The content of each topic's notes. */
export interface Notes {
  teams: Listed[];
  standing: Standing;
  tasks: Tasks;
  restarts: Restarts;
  edition: string;
  post: Post;
  screen: Screen;
  fault: string | null;
  "chat-fault": string | null;
}

export type Listeners = { [Topic in keyof Notes]?: (content: Notes[Topic]) => void };
