// Runs the reference PLC directory and PDS until standard input closes.
import { randomBytes } from 'node:crypto'
import { Server } from 'node:net'
import { PDS } from '@atproto/pds'
import { Database, PlcServer } from '@did-plc/server'

const { PLC_PORT, PDS_PORT, DATA_DIR, ADMIN_PASSWORD } = process.env
process.stdin.on('end', () => process.exit()).resume()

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
  didPlcUrl: `http://127.0.0.1:${PLC_PORT}`, // the default is the public directory
  dataDirectory: DATA_DIR,
  blobstoreDiskLocation: `${DATA_DIR}/blobs`,
  adminPassword: ADMIN_PASSWORD,
  jwtSecret: randomBytes(16).toString('hex'),
  plcRotationKeyK256PrivateKeyHex: randomBytes(32).toString('hex'),
})
await pds.start()
