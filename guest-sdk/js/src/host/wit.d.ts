declare module "batchbox:*";
