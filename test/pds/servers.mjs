// Runs the reference PLC directory and PDS until standard input closes. Each line of that is a DID to tombstone.
import { randomBytes } from 'node:crypto'
import { Server } from 'node:net'
import { createInterface } from 'node:readline'
import { Secp256k1Keypair } from '@atproto/crypto'
import { PDS } from '@atproto/pds'
import { Client } from '@did-plc/lib'
import { Database, PlcServer } from '@did-plc/server'

const { PLC_PORT, PDS_PORT, DATA_DIR, ADMIN_PASSWORD, REPLAY_MS } = process.env
const plcUrl = `http://127.0.0.1:${PLC_PORT}`
const rotationKey = randomBytes(32).toString('hex')
createInterface({ input: process.stdin })
  .on('line', async (did) => new Client(plcUrl).tombstone(did, await Secp256k1Keypair.import(rotationKey)))
  .on('close', () => process.exit())

// Both would listen on every interface, and neither has a setting for it.
const listen = Server.prototype.listen
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, port, '127.0.0.1', ...rest)
}

await PlcServer.create({ db: Database.mock(), port: Number(PLC_PORT) }).start()
const pds = await PDS.fromEnv({
  port: Number(PDS_PORT),
  hostname: 'localhost',
  devMode: true,
  inviteRequired: false,
  didPlcUrl: plcUrl, // the default is the public directory
  dataDirectory: DATA_DIR,
  blobstoreDiskLocation: `${DATA_DIR}/blobs`,
  repoBackfillLimitMs: REPLAY_MS && Number(REPLAY_MS), // how far back its firehose goes
  adminPassword: ADMIN_PASSWORD,
  jwtSecret: randomBytes(16).toString('hex'),
  plcRotationKeyK256PrivateKeyHex: rotationKey,
})
await pds.start()
