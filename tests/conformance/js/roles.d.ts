// The SDK's internal registry of roles, which `forms.ts` uses.

export interface Definition {
  role: unknown;
  calls: Record<string, (...values: string[]) => unknown>;
}

export const defined: Map<string, Definition>;
