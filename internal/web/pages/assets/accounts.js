// GraphQL about accounts, which more than one panel asks.

export const profile = "{ did handle displayName }";

// firstAwards selects the oldest endorsement awards. Their authors are likely to have a closure.
export const firstAwards = (count) =>
  `awards: appCertifiedBadgeAward(first: ${count}, sortDirection: ASC, where: {badgeType: {eq: "endorsement"}}) { edges { node { did } } }`;
